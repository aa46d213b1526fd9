"""Importing tables of scores."""
