"""Checks on the instrument itself. See docs/explanation/diagnostics.md."""
