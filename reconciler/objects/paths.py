"""Paths into an object, such as `spec.users[].secret` or `metadata.labels["a.b/c"]`."""

import re
from functools import lru_cache
from typing import Any

import msgspec

_STEP = re.compile(r"""\.([^.\[\]"'\s]+)|\["([^"]+)"\]|\['([^']+)'\]|\[\]""")
_EVERY_ITEM = None
_NO_FIELD = re.compile(r'[\\"\x00-\x1f]')  # No top-level field has these, and msgspec refuses them.

canonical = msgspec.json.Encoder(order="sorted").encode


class Path:
    def __init__(self, text: str) -> None:
        self.text = text
        self.steps = _parse(text)
        # Decoding skips every other top-level field, which is most of the object.
        field = ("value", Any, msgspec.field(default=None, name=self.steps[0]))
        top: Any = msgspec.defstruct("Top", [field], gc=False)
        self._decode = msgspec.json.Decoder(top).decode

    def values(self, raw: bytes) -> list[Any]:
        """Every value at this path. There is none where a step is missing or null."""
        try:
            found = [self._decode(raw).value]
        except (RecursionError, msgspec.MsgspecError):
            return []
        for step in self.steps[1:]:
            if step is _EVERY_ITEM:
                found = [item for value in found if type(value) is list for item in value]
            else:
                found = [value.get(step) for value in found if type(value) is dict]
        return [value for value in found if value is not None]

    def terms(self, raw: bytes) -> list[bytes]:
        """The values in a form that can be hashed and compared."""
        try:
            return [canonical(value) for value in self.values(raw)]
        except RecursionError:
            return []


path = lru_cache(maxsize=1024)(Path)


def label_path(label: str) -> str:
    return f'metadata.labels["{label}"]'


def _parse(text: str) -> tuple[str | None, ...]:
    source = text if text.startswith("[") else f".{text}"
    steps: list[str | None] = []
    position = 0
    while match := _STEP.match(source, position):
        steps.append(match[1] or match[2] or match[3])
        position = match.end()
    if position < len(source) or not steps[0] or _NO_FIELD.search(steps[0]):
        raise ValueError(
            f"{text!r} is not a path. Join names with dots, write [] for every item of a list, "
            'and quote odd names: spec.users[].secret or metadata.labels["example.com/site"].'
        )
    return tuple(steps)
