"""Checks on the instrument itself. See docs/how-to/diagnose-judges.md."""
