"""Helpers for this project's own tests. docs/contributing/development.md describes them."""
