"""`scripts/chaos`."""
