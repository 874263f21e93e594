"""A real control plane on loopback, for demos and tests. It may import `typed` and below."""
