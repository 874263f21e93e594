"""Test an operator, as a real process, against a real API server.

The fixtures come with `pytest_plugins = ["reconciler.testing.plugin"]` in `conftest.py`.
"""

from reconciler.testing.process import OperatorProcess
from reconciler.testing.waiting import eventually

__all__ = ["OperatorProcess", "eventually"]
