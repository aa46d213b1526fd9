"""Bundles: one file that holds a ledger's events for an auditor."""
