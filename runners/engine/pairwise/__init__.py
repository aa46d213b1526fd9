"""Pairwise runs, in which a panel chooses between the recorded answers of other runs."""
