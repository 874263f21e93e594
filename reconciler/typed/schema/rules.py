"""`Rule`: a check in CEL that the API server makes."""

import operator
import types
import typing
from dataclasses import dataclass
from typing import Annotated, Any

from msgspec import Meta

from reconciler.objects.values import Object
from reconciler.typed.schema.place import RULES


@dataclass(frozen=True)
class Rule:
    """Write it in `Annotated`, or in `rules=` for the whole object. `self` is the value."""

    cel: str
    message: str

    def __post_init__(self) -> None:
        if not all(isinstance(text, str) and text.strip() for text in (self.cel, self.message)):
            raise ValueError(
                "A rule needs its CEL and a message: Rule('self > 0', 'is too small')."
            )
        if "\n" in self.message.strip():
            raise ValueError("The server takes no line break in a rule's message. Join its lines.")

    def _in_schema(self) -> Object:
        return {"rule": self.cel, "message": self.message.strip()}


def with_rules_as_meta(annotation: Any) -> Any:
    """msgspec drops every annotation but its own `Meta`."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Annotated:
        extras = [one for one in arguments[1:] if not isinstance(one, Rule)]
        if rules := [one._in_schema() for one in arguments[1:] if isinstance(one, Rule)]:
            extras.append(Meta(extra_json_schema={RULES: rules}))
        changed = (with_rules_as_meta(arguments[0]), *extras)
    else:
        changed = tuple(map(with_rules_as_meta, arguments))
    if len(changed) == len(arguments) and all(map(operator.is_, changed, arguments)):
        return annotation
    generic: Any = typing.Union if origin is types.UnionType else origin
    return generic[changed]
