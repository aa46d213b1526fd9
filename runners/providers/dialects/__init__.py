"""The model APIs: how each writes a request and reads a reply."""
