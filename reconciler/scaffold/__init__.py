"""The project that `reconciler new` writes."""
