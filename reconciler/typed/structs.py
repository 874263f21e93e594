"""The bases of typed resources, and how they keep the fields that their classes do not know."""

from collections.abc import Mapping
from datetime import datetime
from functools import lru_cache
from itertools import zip_longest
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, dataclass_transform

import msgspec
from msgspec import NODEFAULT, UNSET, Meta, field

from reconciler.typed.decoding import decode, type_of

UNKNOWN = "_unknown"


class _KeywordOnly(msgspec.StructMeta):
    """msgspec does not inherit `kw_only`."""

    def __new__(cls, name: str, bases: Any, namespace: Any, /, **options: Any) -> Any:
        return super().__new__(cls, name, bases, namespace, **{"kw_only": True, **options})


class _Unknown(dict[str, Any]):
    """What the class has no field for. It plays no part in comparing or hashing structs."""

    def __eq__(self, other: object) -> bool:
        return True

    def __ne__(self, other: object) -> bool:
        return False

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(UNSET)


@dataclass_transform(kw_only_default=True, field_specifiers=(field,))
class Struct(msgspec.Struct, metaclass=_KeywordOnly, rename="camel"):
    """A part of a resource: keyword-only, snake_case in Python and camelCase on the wire."""

    if not TYPE_CHECKING:
        # A real field, because `copy` and `msgspec.structs.replace` carry nothing else over.
        _unknown: Any = field(default=UNSET, name="$unknownFields")

    def __rich_repr__(self) -> list[tuple[str, Any]]:
        return [(name, getattr(self, name)) for name in wire_names(type(self)).values()]

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value!r}" for name, value in self.__rich_repr__())
        return f"{type(self).__name__}({fields})"


class OwnerReference(Struct):
    api_version: str
    kind: str
    name: str
    uid: str
    controller: bool | None = None
    block_owner_deletion: bool | None = None


class ObjectMeta(Struct):
    """An object's metadata. What is empty here is not written."""

    name: str = ""
    generate_name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None
    deletion_grace_period_seconds: int | None = None
    labels: dict[str, str] = field(default_factory=dict)
    annotations: dict[str, str] = field(default_factory=dict)
    finalizers: list[str] = field(default_factory=list)
    owner_references: list[OwnerReference] = field(default_factory=list)


class Condition(Struct):
    """One aspect of an object's state."""

    type: Annotated[str, Meta(min_length=1)]
    status: Literal["True", "False", "Unknown"]
    reason: str | None = None
    message: str | None = None
    last_transition_time: datetime | None = None
    observed_generation: int | None = None


class Resource(Struct):
    """A whole object. `@custom_resource` says which kind it is."""

    api_version: ClassVar[str]
    kind: ClassVar[str]
    if TYPE_CHECKING:
        _definition: ClassVar[Any]  # The `Definition` that `@custom_resource` gives it.

    metadata: ObjectMeta = field(default_factory=ObjectMeta)


class StructDict(dict[str, Any]):
    """A struct as JSON, which remembers the names that its class knows."""

    known: Mapping[str, str]


@lru_cache(maxsize=1024)
def wire_names(cls: type[Struct]) -> Mapping[str, str]:
    """Each field's name in Python, by its name on the wire."""
    pairs = zip(cls.__struct_encode_fields__, cls.__struct_fields__, strict=True)
    return {wire: name for wire, name in pairs if name != UNKNOWN}


@lru_cache(maxsize=1024)
def empty_fields(cls: type[ObjectMeta]) -> frozenset[str]:
    """The fields that need not be written while they are empty, since that is their default."""
    return frozenset(
        one.name
        for one in msgspec.structs.fields(cls)
        if one.default_factory in (list, dict, tuple) or one.default in ("", 0, ())
    )


@lru_cache(maxsize=1024)
def _required(cls: type[Struct]) -> frozenset[str]:
    defaults = zip_longest(
        *map(reversed, (cls.__struct_fields__, cls.__struct_defaults__)), fillvalue=NODEFAULT
    )
    return frozenset(str(name) for name, default in defaults if default is NODEFAULT)


@lru_cache(maxsize=1024)
def _nullable(cls: type[Struct]) -> frozenset[str]:
    """The fields in which a null that was read is written back, since it is a value there."""
    fields = getattr(type_of(cls), "fields", ())
    return frozenset(
        one.encode_name
        for one in fields
        if (getattr(one.type, "extra", None) or {}).get("keep_null")
    )


def from_json(body: dict[str, Any], cls: type[Resource]) -> Resource:
    """Consumes the body. Raises ValueError naming the field that does not fit."""
    body.pop("apiVersion", None)
    body.pop("kind", None)
    try:
        obj = decode(body, cls)
        keep_unknown(obj, body)
    except msgspec.ValidationError as error:
        problem, at, place = str(error).rpartition(" - at `$")
        text = f"{place.strip('.`')}: {problem}" if at else str(error)
        raise ValueError(text.rstrip(".")) from None
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    return obj


def fields_of(struct: Struct) -> dict[str, Any]:
    """One level of what is written: the fields that are set, and the unknown ones."""
    fields: dict[str, Any] = {}
    if isinstance(struct, Resource) and hasattr(struct, "_definition"):
        fields |= {"apiVersion": struct.api_version, "kind": struct.kind}
    omitted = empty_fields(type(struct)) if isinstance(struct, ObjectMeta) else ()
    for wire, name in wire_names(type(struct)).items():
        value = getattr(struct, name)
        if value is not None and value is not UNSET and (value or name not in omitted):
            fields[wire] = value
        elif value is None and name in _required(type(struct)) and wire in _nullable(type(struct)):
            fields[wire] = None
    unknown = getattr(struct, UNKNOWN)
    return (
        fields | unknown | fields if unknown else fields
    )  # A value outweighs a null that was read.


def with_unknown(new: Any, stored: Any) -> Any:
    """`new`, in which each part that was a struct has the unknown fields of what it replaces."""
    if isinstance(new, dict) and isinstance(stored, dict):
        merged = {name: with_unknown(item, stored.get(name)) for name, item in new.items()}
        if not isinstance(new, StructDict):
            return merged
        return merged | {name: item for name, item in stored.items() if name not in new.known}
    if isinstance(new, list) and isinstance(stored, list):
        unclaimed = [item for item in stored if isinstance(item, dict)]
        return [with_unknown(item, _claim(item, unclaimed)) for item in new]
    return new


def _claim(item: Any, stored: list[dict[str, Any]]) -> dict[str, Any] | None:
    """Take out the stored list item that this one stands for. A position would prove nothing."""
    if not isinstance(item, StructDict):
        return None
    for position, old in enumerate(stored):
        if with_unknown(item, old) == old:
            return stored.pop(position)
    key = next((name for name in ("name", "type") if name in item), None)
    namesakes = [at for at, old in enumerate(stored) if key and old.get(key) == item[key]]
    return stored.pop(namesakes[0]) if len(namesakes) == 1 else None


def keep_unknown(value: Any, data: Any) -> None:
    if value is data:  # Typed as Any, so nothing was left out.
        return
    if isinstance(value, Struct) and type(data) is dict:
        names, unknown = wire_names(type(value)), None
        for wire, item in data.items():
            if wire not in names or (item is None and wire in _nullable(type(value))):
                unknown = unknown or _Unknown()
                unknown[wire] = item
            elif type(item) in (dict, list):
                keep_unknown(getattr(value, names[wire]), item)
        if unknown:
            msgspec.structs.force_setattr(value, UNKNOWN, unknown)
    elif isinstance(value, dict) and type(data) is dict:
        keep_unknown(list(value.values()), list(data.values()))
    elif isinstance(value, list | tuple) and type(data) is list and len(value) == len(data):
        for element, item in zip(value, data, strict=True):
            if type(item) in (dict, list):
                keep_unknown(element, item)
