"""Another harness's calls: recording them on their way to a model, and serving them again."""
