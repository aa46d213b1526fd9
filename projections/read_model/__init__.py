"""A disposable cache of derived values, so that a run is measured again only when it changes."""
