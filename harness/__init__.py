"""The tools behind scripts/, and the fault proxy. None of this is part of the wheel.

The tests import the harness, and the harness imports the package, never the other way round. No
tool imports another tool or the demo: what two of them need lies in `proxy/`, in a module beside
this one, or in `reconciler.testing`. Other runtimes and older commits load this file with their
operators, so it imports only the standard library.
"""

from pathlib import Path

ROOT = Path(__file__).parents[1]  # Of the checkout.
