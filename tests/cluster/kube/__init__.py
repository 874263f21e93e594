"""Credentials and clients, beside the real API server and kubectl."""
