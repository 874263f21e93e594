"""Python's names for what a schema names, such that no two collide."""

import builtins
import keyword
import re

import msgspec

# The module uses these, and a field or a class of the same name would hide them.
_NO_FIELD = {"bool", "dict", "field", "float", "int", "list", "mro", "self", "str"}
_NO_CLASS = {"Annotated", "Any", "Meta", "Resource", "Struct", *keyword.kwlist}
# An acronym keeps the s of its plural, as in podIPs.
_WORD = re.compile(r"[A-Z]{2,}s(?![a-z])|[A-Z]+(?![a-z])\d*|[A-Z]?[a-z]+\d*|\d+", re.ASCII)
_LONGEST = 240


class NameScope:
    """The names that one module or class has given out."""

    def __init__(self, taken: set[str]) -> None:
        self._taken = set(taken)
        self._numbers: dict[str, int] = {}

    def claim(self, wanted: str) -> str:
        name = wanted = wanted[:_LONGEST]
        while name in self._taken:
            self._numbers[wanted] = number = self._numbers.get(wanted, 1) + 1
            name = f"{wanted.rstrip('_')}_{number}"
        self._taken.add(name)
        return name


def field_name(wire: str) -> str:
    name = "_".join(_WORD.findall(wire)).lower()
    if not name[:1].isalpha():
        name = f"field_{name}"
    return f"{name}_" if keyword.iskeyword(name) or name in _NO_FIELD else name


def class_part(wire: str) -> str:
    return "".join(word[0].upper() + word[1:] for word in _WORD.findall(wire)) or "Field"


def class_name(kind: str) -> str:
    return f"{kind}_" if kind in _NO_CLASS or hasattr(builtins, kind) else kind


def implied_wire_name(name: str) -> str:
    """What a `Struct` calls that field in the cluster, unless it is told otherwise."""
    probe = msgspec.defstruct("Probe", [name], rename="camel")
    return probe.__struct_encode_fields__[0]


def can_be_a_field(wire: str) -> bool:
    """msgspec refuses the others. They are still kept, as unknown fields."""
    return bool(wire) and wire.isprintable() and not re.search(r'["\\]|^\$unknownFields$', wire)
