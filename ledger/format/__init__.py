"""The stored bytes: leaves, content and streams. Nothing here knows SQL."""
