"""Rewrites the values that the server would misread or refuse, such as nulls and short times."""

import base64
import re
from typing import Any

from reconciler.kube.patches import without_nulls
from reconciler.objects.resource import is_built_in
from reconciler.objects.values import Object, shown

# Fields of built-in kinds that hold any JSON, in which a null is a value like any other.
_ANY_JSON = {
    "ControllerRevision": ("data",),
    "CustomResourceDefinition": ("default", "enum", "example"),
    **dict.fromkeys(
        ("DeviceClass", "ResourceClaim", "ResourceClaimTemplate"), ("data", "parameters")
    ),
}

# The server takes these times only with six digits after the seconds.
_MICRO_TIMES = {
    "Event": ("eventTime", "lastObservedTime"),
    "Lease": ("acquireTime", "renewTime"),
    "LeaseCandidate": ("pingTime", "renewTime"),
}
_TIME = re.compile(r"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(?:\.(\d+))?(Z|[-+]\d\d:\d\d)")


def for_writing(manifest: Object) -> Object:
    """A whole object, as `create` and `apply` send it."""
    kind = manifest["kind"]
    if not is_built_in(manifest["apiVersion"].rpartition("/")[0]):
        return manifest | {"metadata": without_nulls(manifest["metadata"])}
    # The server would store the zero of the field's type, and an apply would own the field.
    return _for_built_in(kind, without_nulls(manifest, _ANY_JSON.get(kind, ())))


def for_patching(group: str, kind: str, edits: Object | list[Any]) -> Object | list[Any]:
    if not is_built_in(group):
        return edits
    if isinstance(edits, dict):
        return _for_built_in(kind, edits)
    names = _MICRO_TIMES.get(kind)
    return [_step_with_micro_times(step, names) for step in edits] if names else edits


def _for_built_in(kind: str, fields: Object) -> Object:
    if kind == "Secret":
        return _without_string_data(fields)
    if kind in _MICRO_TIMES:
        fields = _with_micro_times("", fields, _MICRO_TIMES[kind])
    return fields


def _without_string_data(secret: Object) -> Object:
    """The server copies `stringData` into `data` and forgets it, so no write could remove a key."""
    texts, data = secret.get("stringData"), secret.get("data", {})
    if not (isinstance(texts, dict) and isinstance(data, dict)):
        return secret
    rest = {name: value for name, value in secret.items() if name != "stringData"}
    encoded = {key: None if text is None else _base64(key, text) for key, text in texts.items()}
    return rest | {"data": data | encoded} if encoded else rest


def _base64(key: str, text: object) -> str:
    if not isinstance(text, str):
        raise ValueError(
            f"stringData[{shown(key)}] of this Secret is of type {type(text).__name__}. "
            "Convert it to a string."
        )
    return base64.b64encode(text.encode()).decode()


def _step_with_micro_times(step: Any, names: tuple[str, ...]) -> Any:
    match step:
        case {"path": str(pointer), "value": value} if not pointer.startswith("/metadata"):
            return step | {"value": _with_micro_times(pointer.rpartition("/")[2], value, names)}
    return step


def _with_micro_times(name: str, value: Any, names: tuple[str, ...]) -> Any:
    if isinstance(value, dict) and name != "metadata":  # An annotation may have any name.
        return {inner: _with_micro_times(inner, item, names) for inner, item in value.items()}
    if name in names and isinstance(value, str) and (time := _TIME.fullmatch(value)):
        return f"{time[1]}.{(time[2] or '')[:6]:0<6}{time[3]}"
    return value
