"""The worker program, installed as `reconciler.workers`. Nothing imports it."""
