"""Typed resources."""
