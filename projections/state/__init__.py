"""What the record says about runs and episodes, under no rules."""
