"""Reads the final answer of a reply. No reader sees the target, and none raises on a reply."""
