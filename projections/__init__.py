"""Rules and every derived table. No network, and no writes to the ledger."""
