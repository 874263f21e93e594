"""The event loop around the core. `startup.py` begins it, and `dispatcher.py` is the loop.

It may import `core`, `kube`, `control` and `process`. It knows operators only as `wire` data.
"""
