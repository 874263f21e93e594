"""Kubernetes objects and kinds as pure data."""
