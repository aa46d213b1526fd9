"""`verify` and `audit`, where they need a replay. Nothing here writes, or calls a model."""
