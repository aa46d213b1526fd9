"""Ranking subjects, by their scores or by votes between their answers."""
