"""The local control plane, and the tools that tests use on it."""
