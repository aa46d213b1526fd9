"""The Merkle tree, signed notes and checkpoints. Nothing here knows storage."""
