"""The event loop around the core. `lifecycle.py` is the process, `dispatcher.py` the loop.

It may import `core`, `kube`, `control` and `process`. It knows operators only as `wire` data.
"""
