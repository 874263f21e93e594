"""Test an operator: its handlers with no cluster, or its process against a real API server.

pytest finds the fixtures by itself once this package is installed. It may import `api` and `local`.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from reconciler.local.client import Client as Client
    from reconciler.testing.cluster import ControlPlane as ControlPlane
    from reconciler.testing.fake.contexts import FakeAsyncContext as FakeAsyncContext
    from reconciler.testing.fake.contexts import FakeContext as FakeContext
    from reconciler.testing.hooks import review as review
    from reconciler.testing.hooks import round_trip as round_trip
    from reconciler.testing.members import MemberCluster as MemberCluster
    from reconciler.testing.members import MemberClusters as MemberClusters
    from reconciler.testing.process import OperatorProcess as OperatorProcess
    from reconciler.testing.process import RunOperator as RunOperator
    from reconciler.testing.shaking.fixture import Shake as Shake
    from reconciler.testing.waiting import eventually as eventually
else:
    # Loaded on first use: every pytest run in this environment imports this package.
    _HOMES = {
        "Client": "local.client",
        "ControlPlane": "testing.cluster",
        "FakeAsyncContext": "testing.fake.contexts",
        "FakeContext": "testing.fake.contexts",
        "MemberCluster": "testing.members",
        "MemberClusters": "testing.members",
        "OperatorProcess": "testing.process",
        "RunOperator": "testing.process",
        "Shake": "testing.shaking.fixture",
        "eventually": "testing.waiting",
        "review": "testing.hooks",
        "round_trip": "testing.hooks",
    }
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'reconciler.testing' has no attribute {name!r}")
        return getattr(import_module(f"reconciler.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
