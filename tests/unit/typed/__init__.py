"""Typed objects and their schemas."""
