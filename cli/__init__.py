"""The `evalledger` command. No formula lives here.

Commands import what they need when they run, so that `--help` answers at once.
"""

from evalledger.cli.app import main

__all__ = ["main"]
