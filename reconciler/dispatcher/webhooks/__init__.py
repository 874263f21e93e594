"""Serving admission hooks and conversions. Only an operator that has some imports this."""
