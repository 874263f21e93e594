"""The same handler on each runtime, and the operators that only ours runs.

Each module runs in its runtime's own environment. So it may import only that runtime's public
names, the standard library, and those modules of the harness that need nothing more.
"""

REFERRING_CONTROLLERS = 20  # Here, since only a runtime can import `starving.py`.
