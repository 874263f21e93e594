"""Testing hooks and conversions with no cluster."""

import copy
from collections.abc import Sequence
from typing import TypeVar, get_args

from reconciler.api.operator import Operator, registry_of
from reconciler.declared import Operation
from reconciler.objects.values import Object, shown
from reconciler.run.review import Review, User
from reconciler.typed.conversion import to_builtins, to_manifest
from reconciler.typed.structs import Resource

T = TypeVar("T")


def review(
    obj: T,
    old: T | None = None,
    operation: Operation | None = None,
    *,
    user: str = "admin",
    groups: Sequence[str] = (),
    dry_run: bool = False,
    name: str | None = None,
    options: Object | None = None,
) -> Review[T]:
    """What to call a hook with. It holds copies, so look at its `object` after a mutator."""
    if operation not in (None, *get_args(Operation)):
        choices = ", ".join(get_args(Operation))
        raise ValueError(f"{shown(operation)} is no operation. Choose from: {choices}.")
    metadata = to_builtins(obj).get("metadata", {})
    return Review(
        object=copy.deepcopy(obj),
        old=copy.deepcopy(obj if operation == "DELETE" and old is None else old),
        operation=operation or ("CREATE" if old is None else "UPDATE"),
        name=metadata.get("name", "") if name is None else name,
        namespace=metadata.get("namespace", ""),
        user=User(user, list(groups)),
        dry_run=dry_run,
        options=dict(options or {}),
    )


def round_trip(app: Operator, obj: Resource | Object) -> None:
    """Raises AssertionError, naming the field, unless it comes back whole from every version."""
    __tracebackhide__ = True
    manifest = to_manifest(obj)
    for versions in registry_of(app).versions().values():
        names = {one.resource.api_version: version for version, one in versions.classes.items()}
        own = names.get(manifest["apiVersion"])
        if own and versions.classes[own].resource.kind == manifest["kind"] and len(names) > 1:
            for other, definition in versions.classes.items():
                is_used = other != own and (definition.served or other == versions.stored)
                if is_used and (field := versions.lost_through(manifest, other)):
                    raise AssertionError(f"{field} does not survive {own} to {other} and back.")
            return
    raise ValueError(
        f"Operator {app.name} has no other version of {manifest['kind']} in "
        f"{manifest['apiVersion']}. Pass an object of a class that an @app.convert names."
    )
