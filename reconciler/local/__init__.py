"""A real control plane on loopback, for demos and tests."""
