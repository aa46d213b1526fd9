"""What judges and checklists are given, and how their verdicts are read."""
