"""A Kubernetes controller runtime that reconciles in parallel processes."""

__version__ = "0.1.0"
