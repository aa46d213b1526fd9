"""The one place where users' files are read: documents (YAML, JSON) and tables (CSV, JSONL)."""
