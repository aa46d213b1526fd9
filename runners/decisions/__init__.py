"""What people decide and record about runs that exist."""
