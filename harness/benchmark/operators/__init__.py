"""The same handler on each runtime.

Each module runs in its runtime's own environment. So it may import only that runtime's public
names, the standard library, and those modules of the harness that need nothing more.
"""
