"""The `evalledger` command. No formula lives here."""

from evalledger.cli.app import main

__all__ = ["main"]
