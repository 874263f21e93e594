"""Typed objects and their CRDs, as the API server judges them."""
