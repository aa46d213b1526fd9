"""Graders, which give an attempt its scores. Start at `base`."""
