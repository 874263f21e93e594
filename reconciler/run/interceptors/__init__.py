"""What some runs put between their operations and the world. See `effects.py`."""
