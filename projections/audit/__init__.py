"""Checking the record, and deriving published figures again."""
