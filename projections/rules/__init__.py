"""Rule sets, and the panel that one seats."""
