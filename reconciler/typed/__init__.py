"""Typed resources: the base classes, and conversion between them and JSON.

It may import `objects` and `kube`, but nothing of `api`.
"""
