"""The released surface, as far as only a running operator shows it."""
