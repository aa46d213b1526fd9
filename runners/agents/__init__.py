"""Agents: tools, the place where they act, checks on what is made there, and self-reports."""
