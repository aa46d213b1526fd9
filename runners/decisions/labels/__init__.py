"""People's labels: drawing items, the sheet that people fill in, and reading it back."""
