"""`@custom_resource`: which kind a class stands for, and its CustomResourceDefinition."""

import contextlib
import inspect
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cache, cached_property
from typing import Any, Literal, TypeVar

import msgspec

from reconciler.objects.builtin_kinds import plural_of
from reconciler.objects.paths import path as parsed_path
from reconciler.objects.resource import ResourceType
from reconciler.objects.values import Object, Scope, check_scope, shown
from reconciler.typed.schema.classes import UndefinedName, check_decodable, struct_schema
from reconciler.typed.schema.metadata import metadata_schema
from reconciler.typed.schema.place import KEEP_UNKNOWN, RULES, Place
from reconciler.typed.schema.pointers import Scale, scale_subresource, selectable_fields
from reconciler.typed.schema.rules import Rule, with_rules_as_meta
from reconciler.typed.spelling import as_text, corrected
from reconciler.typed.structs import Resource, wire_names

C = TypeVar("C", bound=type[Resource])

_NAME = r"[a-z](?:[-a-z0-9]{0,61}[a-z0-9])?"
_LABEL = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
_COLUMN_TYPES = ("string", "integer", "number", "boolean", "date")
_MAX_CRD_NAME = 253


@dataclass(frozen=True)
class Column:
    """A column of `kubectl get`. The path is a JSONPath, such as `.spec.replicas`."""

    name: str
    path: str
    _: KW_ONLY
    type: Literal["string", "integer", "number", "boolean", "date"] | None = None
    """Taken from the field by default."""
    description: str = ""
    wide: bool = False
    """Shown only with `-o wide`."""

    def __post_init__(self) -> None:
        if not all(isinstance(text, str) and text for text in (self.name, self.path)):
            raise ValueError("A column needs a name and a path: Column('Host', '.spec.hostName').")
        if self.type not in (None, *_COLUMN_TYPES):
            raise ValueError(f"The type of column {self.name} is one of {_COLUMN_TYPES}.")


@dataclass(frozen=True, eq=False)
class Definition:
    cls: type[Resource]
    resource: ResourceType
    short_names: tuple[str, ...]
    columns: tuple[Column, ...]
    has_crd: bool
    rules: tuple[Rule, ...] = ()
    scale: Scale | None = None
    categories: tuple[str, ...] = ()
    selectable: tuple[str, ...] = ()
    repair: Callable[[Object], Object] | None = None
    storage: bool = False
    served: bool = True
    deprecated: str | None = None

    @property
    def schema(self) -> Object:
        assert self.crd is not None
        schema: Object = self.crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
        return schema

    @cached_property
    def shape(self) -> Any:
        """Two versions with the same need no conversion."""
        return _without_descriptions(self.schema)

    @property
    def drops_conditions(self) -> bool:
        """Whether its CRD would have the server prune `status.conditions`."""
        if self.crd is None:
            return False
        status = self.schema["properties"].get("status", {})
        is_open = KEEP_UNKNOWN in status or "additionalProperties" in status
        return not (is_open or "conditions" in status.get("properties", ()))

    @property
    def crd(self) -> Object | None:
        return _built(self)[0]

    @property
    def warnings(self) -> list[str]:
        """Where the CRD cannot say the same as the class."""
        return _built(self)[1]

    def _build(self) -> tuple[Object | None, list[str]]:
        """Raises ValueError, naming the field, for a class that could not work."""
        if not self.has_crd:
            check_decodable(self.cls)
            return None, []
        schema, warnings = _root_schema(self.cls, self.rules, namespaced=self.resource.namespaced)
        if len(self.resource.name) > _MAX_CRD_NAME:
            raise ValueError(
                f"The server would refuse the CRD of {self.cls.__name__}, because its plural and "
                f"group are longer than {_MAX_CRD_NAME} characters together. Shorten them."
            )
        for column in self.columns:
            _check_spelling(self.cls, column)
        return self._crd(schema), warnings

    def _crd(self, schema: Object) -> Object:
        resource = self.resource
        version: Object = {"name": resource.version, "served": self.served, "storage": True}
        if self.deprecated:
            version |= {"deprecated": True, "deprecationWarning": self.deprecated}
        if resource.has_status:
            version["subresources"] = {"status": {}}
        if self.scale:
            scale = scale_subresource(self.scale, schema, resource.kind)
            version.setdefault("subresources", {})["scale"] = scale
        if self.selectable:
            version["selectableFields"] = selectable_fields(self.selectable, schema, resource.kind)
        if self.columns:
            columns = [self._column(column, schema) for column in self.columns]
            if not any(column["name"].lower() == "age" for column in columns):
                # The server shows it by itself only while there is no other column.
                age = {"name": "Age", "jsonPath": ".metadata.creationTimestamp", "type": "date"}
                columns.append(age)
            version["additionalPrinterColumns"] = columns
        names: Object = {"kind": resource.kind, "plural": resource.plural}
        if self.short_names:
            names["shortNames"] = list(self.short_names)
        if self.categories:
            names["categories"] = list(self.categories)
        return {
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": resource.name},
            "spec": {
                "group": resource.group,
                "names": names,
                "scope": "Namespaced" if resource.namespaced else "Cluster",
                "versions": [version | {"schema": {"openAPIV3Schema": schema}}],
            },
        }

    def _column(self, column: Column, schema: Object) -> Object:
        path, metadata = "." + column.path.removeprefix("."), schema["properties"]["metadata"]
        for step in path[1:].split("."):
            if "properties" not in schema or not step.isidentifier() or schema is metadata:
                schema = {}  # A filter, a map or metadata: only the server can follow it.
            elif step in schema["properties"]:
                schema = schema["properties"][step]
            else:
                raise ValueError(
                    f"Column {column.name} of {self.cls.__name__} shows {path}, but there is no "
                    f"field {step}. Use the name on the wire: {', '.join(schema['properties'])}."
                )
        is_date = schema.get("format") == "date-time" or re.fullmatch(r"\.metadata\.\w+stamp", path)
        found = "date" if is_date else schema.get("type")
        type_ = column.type or (found if found in _COLUMN_TYPES else "string")
        extras = {"description": column.description, "priority": int(column.wide)}
        described = {"name": column.name, "jsonPath": path, "type": type_}
        return described | {name: value for name, value in extras.items() if value}


_built = cache(Definition._build)


def _check_spelling(cls: type[Resource], column: Column) -> None:
    # Indexes and filters stand for items. Whatever else JSONPath allows is not checked.
    plain = re.sub(r"\[[^'\"][^]]*\]", "[]", column.path.removeprefix("."))
    try:
        given = list(parsed_path(plain).steps)
    except ValueError:
        return
    if "*" not in plain and (right := corrected(cls, given)) != given:
        raise ValueError(
            f"Column {column.name}: The path {column.path} matches nothing in a {cls.__name__}. "
            f"Write .{as_text(right).replace('[]', '[*]')}."
        )


def _root_schema(
    cls: type[Resource], rules: Sequence[Rule], *, namespaced: bool
) -> tuple[Object, list[str]]:
    """The schema, and a warning for each field where it cannot say the same as the class."""
    place = Place(cls.__name__, has_rules=bool(rules))
    schema = struct_schema(cls, place)
    if rules:
        schema[RULES] = [rule._in_schema() for rule in rules]
    check_decodable(cls)
    for field in msgspec.structs.fields(cls):
        if field.encode_name == "metadata":
            type_ = msgspec.inspect.type_info(with_rules_as_meta(field.type))
            here = place.field_of(cls, field.name)
            schema["properties"]["metadata"] = metadata_schema(type_, here, namespaced=namespaced)
    return schema, list(dict.fromkeys(place.warnings))


def custom_resource(
    *,
    group: str,
    version: str,
    kind: str | None = None,
    plural: str | None = None,
    scope: Scope = "Namespaced",
    short_names: Sequence[str] = (),
    columns: Sequence[Column] = (),
    crd: bool = True,
    status_subresource: bool = True,
    rules: Sequence[Rule] = (),
    scale: Scale | None = None,
    categories: Sequence[str] = (),
    selectable_fields: Sequence[str] = (),
    repair: Callable[[dict[str, Any]], dict[str, Any]] | None = None,
    storage: bool = False,
    served: bool = True,
    deprecated: str | None = None,
) -> Callable[[C], C]:
    """Make a `Resource` class stand for a kind. `crd=False` is for a kind that others define."""

    def define(cls: C) -> C:
        if not (isinstance(cls, type) and issubclass(cls, Resource)) or cls is Resource:
            raise ValueError("@custom_resource needs a class that derives from Resource.")
        if {"apiVersion", "kind"} & wire_names(cls).keys():
            raise ValueError(f"Remove api_version and kind from {cls.__name__}. They are given.")
        name = cls.__name__ if kind is None else kind
        _check("kind", name, r"[A-Z][A-Za-z0-9]{0,58}", "Website")
        if crd or group != "":
            dots = "+" if crd else "*"
            _check("group", group, rf"{_LABEL}(\.{_LABEL}){dots}", "example.com")
        if crd and f".{group}".endswith((".k8s.io", ".kubernetes.io")):
            raise ValueError(f"The group {group} is Kubernetes's. Pass crd=False, or use another.")
        _check("version", version, _NAME, "v1")
        names = plural_of(name) if plural is None else plural
        _check("plural", names, _NAME, "websites")
        abbreviations = _listed("short_names", short_names, str)
        for short_name in abbreviations:
            _check("short_names", short_name, _NAME, "site")
        namespaced = check_scope(scope) == "Namespaced"
        has_status = "status" in wire_names(cls) and bool(status_subresource)
        resource = ResourceType(group, version, names, name, namespaced, has_status)
        shown_columns = _listed("columns", columns, Column)
        for category in _listed("categories", categories, str):
            _check("categories", category, _NAME, "all")
        if not isinstance(scale, Scale | None):
            raise ValueError("scale= takes Scale('.spec.replicas', '.status.replicas').")
        if repair is not None and (not callable(repair) or inspect.iscoroutinefunction(repair)):
            raise ValueError("repair= takes a plain function from the stored dict to a mended one.")
        is_line = isinstance(deprecated, str) and deprecated.isprintable()
        if deprecated is not None and not (is_line and 0 < len(deprecated.encode()) <= 256):
            raise ValueError(
                "deprecated= takes the warning to show, as one line of up to 256 bytes."
            )
        of_versions = storage or deprecated or not served
        if not crd and (rules or scale or categories or selectable_fields or of_versions):
            raise ValueError(
                f"With crd=False there is no CRD of {name} for rules=, scale=, categories=, "
                "selectable_fields=, storage=, served= or deprecated= to go into. Remove them."
            )
        definition = Definition(
            *(cls, resource, abbreviations, shown_columns, bool(crd)),
            rules=_listed("rules", rules, Rule),
            scale=scale,
            categories=tuple(categories),
            selectable=_listed("selectable_fields", selectable_fields, str),
            repair=repair,
            storage=bool(storage),
            served=bool(served),
            deprecated=deprecated,
        )
        with contextlib.suppress(UndefinedName):  # It may be defined further down.
            _ = definition.crd
        cls.api_version, cls.kind, cls._definition = resource.api_version, name, definition
        return cls

    return define


def definitions_of(kinds: Iterable[object]) -> list[Definition]:
    classes = (kind for kind in kinds if isinstance(kind, type) and issubclass(kind, Resource))
    return list(dict.fromkeys(cls._definition for cls in classes))


def check_together(kinds: Iterable[object]) -> None:
    """What is wrong already, whichever further versions may follow."""
    seen: dict[str, list[Definition]] = {}
    definitions = definitions_of(kinds)
    _check_names(definitions)
    for one in definitions:
        name, ours = one.resource.name, one.resource
        for other in seen.get(name, ()) if one.crd else ():
            classes, theirs = f"{other.cls.__name__} and {one.cls.__name__}", other.resource
            if theirs.version == ours.version and other.crd != one.crd:
                raise ValueError(
                    f"{classes} both define {name}. Pass crd=False to one of them, or give each "
                    "its own version=."
                )
            if (theirs.kind, theirs.namespaced) != (ours.kind, ours.namespaced):
                raise ValueError(f"{classes} both define {name}. Give them one kind= and scope=.")
        if one.crd:
            seen.setdefault(name, []).append(one)


def _check_names(definitions: list[Definition]) -> None:
    claimed: dict[tuple[str, str], Definition] = {}  # By group and name.
    for definition in definitions:
        resource, kind = definition.resource, definition.resource.kind
        names = (kind, f"{kind}List", kind.lower(), resource.plural, *definition.short_names)
        for name in names if definition.has_crd else ():
            first = claimed.setdefault((resource.group, name), definition)
            if first.resource.name != resource.name:
                raise ValueError(
                    f"The CRDs of {first.cls.__name__} and {definition.cls.__name__} both take "
                    f"the name {name}, so the server would serve only one. Rename the other."
                )


def warnings_of(kinds: Iterable[object]) -> list[str]:
    found = (warning for one in definitions_of(kinds) for warning in one.warnings)
    return list(dict.fromkeys(found))


def _without_descriptions(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    kept = (name for name in value if name != "description" or isinstance(value[name], dict))
    return {name: _without_descriptions(value[name]) for name in kept}


def _check(option: str, value: object, pattern: str, example: str) -> None:
    if not isinstance(value, str) or not re.fullmatch(pattern, value):
        raise ValueError(f"{option}= takes a name like {example!r}, not {shown(value)}.")


def _listed(option: str, values: object, wanted: type) -> tuple[Any, ...]:
    if not isinstance(values, list | tuple) or not all(isinstance(it, wanted) for it in values):
        raise ValueError(f"{option}= takes a list of {wanted.__name__}.")
    return tuple(values)
