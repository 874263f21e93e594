"""The `kubernetes` package's models, without importing that package."""

import re
from functools import lru_cache
from typing import Any, Protocol

# A model has no use for this slot. It outlasts an assignment, and a copy carries it over.
UNKNOWN_FIELDS = "__pydantic_private__"


class Model(Protocol):
    """Such as `kubernetes.client.V1Deployment`."""

    def to_dict(self) -> Any: ...


def is_model(value: object) -> bool:
    return is_model_class(type(value))


def is_model_class(cls: object) -> bool:
    return isinstance(cls, type) and hasattr(cls, "attribute_map") and hasattr(cls, "openapi_types")


def fields_of_model(model: Any) -> dict[str, Any]:
    """One level of it, by the names on the wire."""
    fields = {wire: getattr(model, name, None) for name, wire in model.attribute_map.items()}
    known = {wire: value for wire, value in fields.items() if value is not None}
    return known | (getattr(model, UNKNOWN_FIELDS, None) or {})


@lru_cache(maxsize=1024)
def spelling_of_model(cls: type) -> str:
    from reconciler.objects.builtin_kinds import builtin_kinds

    fields = type_fields_of(cls)
    group, _, version = fields.get("apiVersion", "").rpartition("/")
    for served in builtin_kinds():
        if (served.type.group, served.type.kind) == (group, fields.get("kind")):
            return f"{served.type.plural}.{version}.{group}"
    raise ValueError(
        f"{cls.__name__} is not a whole object of a built-in kind, so it cannot stand for a kind. "
        "Use a model such as V1Deployment, or spell the kind as kubectl takes it."
    )


@lru_cache(maxsize=1024)
def type_fields_of(cls: type) -> dict[str, str]:
    """The apiVersion and kind, where a name like `V1Pod` or `EventsV1Event` leaves no doubt."""
    from reconciler.objects.builtin_kinds import builtin_kinds

    name = next((it.__name__ for it in cls.__mro__ if it.__module__.startswith("kubernetes.")), "")
    parts = re.fullmatch(r"([A-Za-z]*?)(V\d+(?:(?:alpha|beta)\d+)?)([A-Z]\w*)", name)
    if parts is None:
        return {}
    prefix, version, kind = parts[1].lower(), parts[2].lower(), parts[3]
    groups = [served.type.group for served in builtin_kinds() if served.type.kind == kind]
    groups = [group for group in groups if (group or "core").startswith(prefix)]
    if len(groups) != 1:
        return {}
    return {"apiVersion": f"{groups[0]}/{version}".lstrip("/"), "kind": kind}
