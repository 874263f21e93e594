"""What surrounds the call of the user's function, with a class for each kind of work."""
