"""Checks on the instrument itself. See docs/diagnostics.md."""
