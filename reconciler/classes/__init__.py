"""Python classes for the CRDs that others define."""
