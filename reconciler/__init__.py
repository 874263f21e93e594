"""A Kubernetes controller runtime that reconciles in parallel processes.

These names, `reconciler.testing` and the command line are the public surface. The rest is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from reconciler.version import VERSION

__version__ = VERSION

if TYPE_CHECKING:
    from reconciler.api.async_context import AsyncContext as AsyncContext
    from reconciler.api.async_context import AsyncMember as AsyncMember
    from reconciler.api.context import Context as Context
    from reconciler.api.context import Member as Member
    from reconciler.api.operator import Operator as Operator
    from reconciler.api.part import Part as Part
    from reconciler.api.watch import Clusters as Clusters
    from reconciler.api.watch import Watch as Watch
    from reconciler.declared import OWN_NAMESPACE as OWN_NAMESPACE
    from reconciler.errors import ApiError as ApiError
    from reconciler.errors import Conflict as Conflict
    from reconciler.errors import Deny as Deny
    from reconciler.errors import NotFound as NotFound
    from reconciler.errors import Permanent as Permanent
    from reconciler.errors import Temporary as Temporary
    from reconciler.errors import Unreachable as Unreachable
    from reconciler.errors import Waiting as Waiting
    from reconciler.routes import All as All
    from reconciler.routes import FromLabel as FromLabel
    from reconciler.routes import ReferencedBy as ReferencedBy
    from reconciler.routes import SelectedBy as SelectedBy
    from reconciler.run.review import Review as Review
    from reconciler.run.values import Event as Event
    from reconciler.run.values import Requeue as Requeue
    from reconciler.typed.schema.pointers import Scale as Scale
    from reconciler.typed.schema.resources import Column as Column
    from reconciler.typed.schema.resources import custom_resource as custom_resource
    from reconciler.typed.schema.rules import Rule as Rule
    from reconciler.typed.structs import Condition as Condition
    from reconciler.typed.structs import ObjectMeta as ObjectMeta
    from reconciler.typed.structs import OwnerReference as OwnerReference
    from reconciler.typed.structs import Resource as Resource
    from reconciler.typed.structs import Struct as Struct
    from reconciler.workloads.checksum import checksum as checksum
    from reconciler.workloads.readiness import Readiness as Readiness
    from reconciler.workloads.readiness import readiness as readiness
else:
    # Loaded on first use, so that the command line and the pytest plugin start at once.
    _EXPORTS = {
        "api.async_context": ["AsyncContext", "AsyncMember"],
        "api.context": ["Context", "Member"],
        "api.operator": ["Operator"],
        "api.part": ["Part"],
        "run.review": ["Review"],
        "run.values": ["Event", "Requeue"],
        "api.watch": ["Clusters", "Watch"],
        "errors": [
            "ApiError",
            "Conflict",
            "Deny",
            "NotFound",
            "Permanent",
            "Temporary",
            "Unreachable",
            "Waiting",
        ],
        "workloads.checksum": ["checksum"],
        "workloads.readiness": ["Readiness", "readiness"],
        "routes": ["All", "FromLabel", "ReferencedBy", "SelectedBy"],
        "typed.schema.pointers": ["Scale"],
        "typed.schema.rules": ["Rule"],
        "typed.schema.resources": ["Column", "custom_resource"],
        "typed.structs": ["Condition", "ObjectMeta", "OwnerReference", "Resource", "Struct"],
        "declared": ["OWN_NAMESPACE"],
    }
    _HOMES = {name: home for home, names in _EXPORTS.items() for name in names}
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'reconciler' has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"reconciler.{_HOMES[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
