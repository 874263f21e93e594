"""Helpers for this project's own tests. docs/development.md describes them."""
