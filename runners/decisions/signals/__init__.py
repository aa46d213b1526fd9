"""Signals from a local model folder."""
