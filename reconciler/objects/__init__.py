"""Kubernetes objects and kinds as pure data: entries, paths, selectors, filters and the catalog.

It does no I/O, and may import `errors`.
"""
