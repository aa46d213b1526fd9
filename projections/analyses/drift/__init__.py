"""Whether a subject has changed: its series of runs, their baselines, and a verdict on each."""
