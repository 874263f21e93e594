"""Logging in, the HTTP clients and discovery, on small servers."""
