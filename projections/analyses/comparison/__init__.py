"""Comparing two sides of runs: which items pair up, by how much they differ, and the verdict."""
