"""A class for each mode of controller, which has all its policy. `wiring.py` makes them."""
