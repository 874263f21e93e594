"""The released surface, as far as it shows without a cluster."""
