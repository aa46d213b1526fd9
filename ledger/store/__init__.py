"""The database, in SQLite or PostgreSQL: appending to it, and reading a snapshot of it."""
