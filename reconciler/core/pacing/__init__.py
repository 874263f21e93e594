"""Keeping each step short and each table small. It imports nothing else of the core."""
