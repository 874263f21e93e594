"""Stands for an operator's file that no import can name, such as operator.py or op.v2.py.

A worker imports such a file under this name. A process that a handler spawns finds the handler's
functions by importing that name, so this module puts the operator's file in its own place.
"""

from reconciler.api.target import execute_alias

if __name__ == "__operator__":
    execute_alias()
