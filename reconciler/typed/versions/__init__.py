"""The versions of a CRD, and converting between them. It may import the rest of `typed`."""
