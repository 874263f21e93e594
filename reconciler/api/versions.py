"""`@app.convert`, and the CRDs that an operator's classes make together."""

from collections.abc import Callable, Iterable
from typing import Any

from reconciler.api.declaration import is_async, takes
from reconciler.declared import OperatorSpec
from reconciler.objects.values import Object
from reconciler.typed.structs import Resource
from reconciler.typed.versions.crd_versions import Converters, Versions


def check_conversion(
    source: Any, target: Any, function: Callable[[Any], Any], earlier: Converters
) -> None:
    for cls in (source, target):
        is_resource = isinstance(cls, type) and issubclass(cls, Resource)
        if not (is_resource and hasattr(cls, "_definition") and cls._definition.has_crd):
            raise ValueError(
                "@app.convert takes two @custom_resource classes whose CRD this operator defines."
            )
    names = f"{source.__name__} and {target.__name__}"
    one, other = source._definition.resource, target._definition.resource
    if one.name != other.name or one.version == other.version:
        raise ValueError(
            f"{names} are not two versions of one CRD. Give them the same group= and kind=, "
            "and each its own version=."
        )
    if (source, target) in earlier:
        raise ValueError(f"There are two conversions between {names} that way. Remove one.")
    if not callable(function) or is_async(function) or not takes(function, arguments=1):
        raise ValueError("A conversion is a plain def that takes one object, and no ctx.")


def check_served(kinds: Iterable[Any]) -> None:
    for kind in kinds:
        if hasattr(kind, "_definition") and not kind._definition.served:
            raise ValueError(
                f"{kind.__name__} has served=False, so no controller or hook can use it. "
                "Declare those on a version that is served."
            )


def crd_of(versions: Versions, operator: OperatorSpec, namespace: str) -> Object:
    crds = {version: one.crd or {} for version, one in sorted(versions.classes.items())}
    crd = crds[versions.stored]
    names = dict(crd["spec"]["names"])
    for part in ("shortNames", "categories"):
        given = (name for one in crds.values() for name in one["spec"]["names"].get(part, ()))
        if merged := list(dict.fromkeys(given)):
            names[part] = merged
    listed = [
        one["spec"]["versions"][0] | {"storage": version == versions.stored}
        for version, one in crds.items()
    ]
    for version in listed:
        version["schema"] = {"openAPIV3Schema": versions.schemas[version["name"]]}
    spec = crd["spec"] | {"names": names, "versions": listed}
    if versions.functions:
        from reconciler.registration.configurations import Registration

        spec["conversion"] = Registration(operator, namespace).conversion()
    return crd | {"spec": spec}
