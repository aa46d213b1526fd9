"""The `evalledger` command. No formula lives here."""
