"""The record: event types, streams, the store and the Merkle log."""
