"""The parts of a CRD that point at its fields: the scale subresource and the selectable fields."""

from collections.abc import Sequence
from dataclasses import dataclass

from reconciler.objects.values import Object, shown

MAX_SELECTABLE = 8


@dataclass(frozen=True)
class Scale:
    """Lets `kubectl scale` and autoscalers work. The paths are like `.spec.replicas`."""

    spec_path: str
    status_path: str
    selector_path: str | None = None
    """A string that holds the Pods' label selector. An autoscaler needs it."""


def scale_subresource(scale: Scale, schema: Object, kind: str) -> Object:
    def checked(path: object, tops: tuple[str, ...], type_: str) -> str:
        return _checked(f"The Scale of {kind}", path, schema, tops, (type_,))

    paths = {
        "specReplicasPath": checked(scale.spec_path, ("spec",), "integer"),
        "statusReplicasPath": checked(scale.status_path, ("status",), "integer"),
    }
    if scale.selector_path is not None:
        paths["labelSelectorPath"] = checked(scale.selector_path, ("spec", "status"), "string")
    return paths


def selectable_fields(paths: Sequence[str], schema: Object, kind: str) -> list[Object]:
    tops = [name for name in schema["properties"] if name not in ("apiVersion", "kind", "metadata")]
    who, types = f"selectable_fields= of {kind}", ("string", "integer", "boolean")
    found = dict.fromkeys(_checked(who, path, schema, tops, types) for path in paths)
    if len(found) > MAX_SELECTABLE:
        raise ValueError(f"{who} names {len(found)} fields. The server allows {MAX_SELECTABLE}.")
    return [{"jsonPath": path} for path in found]


def _checked(
    who: str, path: object, schema: Object, tops: Sequence[str], types: Sequence[str]
) -> str:
    steps = path.removeprefix(".").split(".") if isinstance(path, str) else [""]
    if steps[0] not in tops:
        places = " or ".join(f".{top}" for top in tops)
        raise ValueError(f"{who} takes a path under {places}, not {shown(path)}.")
    for step in steps:
        known = schema.get("properties", {})
        if step not in known:
            cure = f"Use the name on the wire: {', '.join(known)}" if known else "Declare it"
            raise ValueError(f"{who} names {path}, but there is no field {step}. {cure}.")
        schema = known[step]
    if schema.get("type") not in types:
        raise ValueError(f"{who} names {path}. Choose a field of type {' or '.join(types)}.")
    return "." + ".".join(steps)
