"""`scripts/loadtest`."""
