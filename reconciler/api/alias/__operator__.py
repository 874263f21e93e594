"""Stands for an operator's file whose own name is taken, such as operator.py.

A worker imports such a file under this name. A process that a handler spawns finds the handler's
functions by importing that name, so this module puts the operator's file in its own place.
"""

import os
from pathlib import Path

from reconciler.api.target import ALIASED_FILE, execute

if __name__ == "__operator__":
    execute(__name__, Path(os.environ[ALIASED_FILE]))
