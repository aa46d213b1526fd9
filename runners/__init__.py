"""Whatever writes history."""
