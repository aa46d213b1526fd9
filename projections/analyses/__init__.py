"""Questions that span episodes or runs: comparisons, drift, diagnostics and experiments."""
