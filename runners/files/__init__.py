"""The one place where users' files are read: documents, tables and model weights."""
