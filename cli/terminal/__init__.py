"""Text for a terminal, and tables for programs."""
