"""Getting a request to a model and its reply back, within limits."""
