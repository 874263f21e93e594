"""A class for each kind of controller. `wiring.py`, which they may not import, makes them."""
