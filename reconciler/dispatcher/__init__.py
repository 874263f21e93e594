"""The event loop around the core: informers, the worker pool and endpoints."""
