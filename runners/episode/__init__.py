"""The line between recorded and live: a call is made only if it has no reply on record."""
