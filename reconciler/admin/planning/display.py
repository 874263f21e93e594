"""A plan as a coloured diff."""

import difflib
import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

import click
from msgspec import UNSET

from reconciler.admin.planning.changes import FieldChange, KeyPlan, ObjectChange, Plan
from reconciler.text import count, printable

_SIGNS = {"create": "+", "change": "~", "replace": "±", "delete": "-", "call": "!"}
_COLOURS = {"+": "green", "-": "red", "~": "yellow", "±": "magenta", "!": "magenta"}
# Every new child has these. Its owner's kind still shows that it has one.
_ROUTINE = re.compile(
    r'metadata\.(ownerReferences\[.*\]\.(?!kind)|annotations\[".*-by-controller"\])'
)
_ENDINGS = {"waits": "stops at a wait", "paused": "is paused", "failed": "fails"}


def lines_of(plan: Plan) -> Iterator[str]:
    for key in plan.keys:
        if key.changes or key.outcome != "done":
            yield from _key(key)
    yield from (printable(f"Left out {name}: {why}") for name, why in plan.left_out.items())
    yield from map(printable, plan.notes)
    yield from _summary(plan)


def _key(key: KeyPlan) -> Iterator[str]:
    yield click.style(printable(f"{key.controller} {key.key}"), bold=True)
    for change in key.changes:
        yield from _object(change)
    if key.outcome != "done":
        text = printable(f"  It {_ENDINGS[key.outcome]}: {key.message}".removesuffix(": "))
        yield click.style(text, fg="red" if key.outcome == "failed" else "cyan")
    yield ""


def _object(change: ObjectChange) -> Iterator[str]:
    note = " (as given, since the server cannot try it yet)" * change.untried
    yield _line(2, _SIGNS[change.action], f"{change.action} {change.resource} {change.key}{note}")
    for field in change.fields:
        if not (change.action == "create" and _ROUTINE.match(field.path)):
            yield from _field(field)


def _field(field: FieldChange) -> Iterator[str]:
    values = [it for it in (field.before, field.after) if it is not UNSET]
    if all(isinstance(it, str) for it in values) and any("\n" in it for it in values):
        old, new = (
            list[str]() if it is UNSET else it.split("\n") for it in (field.before, field.after)
        )
        yield _line(6, "~" if old and new else "+" if new else "-", f"{field.path}:")
        for line in list(difflib.unified_diff(old, new, n=1, lineterm=""))[2:]:
            if line.strip() and not line.startswith("@@"):
                yield _line(10, line[0], line[1:])
    else:
        sign = "~" if values[1:] else "+" if field.before is UNSET else "-"
        yield _line(6, sign, f"{field.path}: {' -> '.join(map(_value, values))}")


def _value(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _line(indent: int, sign: str, text: str) -> str:
    return " " * indent + click.style(f"{sign} {printable(text)}", fg=_COLOURS.get(sign))


def _summary(plan: Plan) -> Iterator[str]:
    objects = {(it.action, it.resource, it.key) for key in plan.keys for it in key.changes}
    changes = Counter((action, resource) for action, resource, _ in objects)
    endings = Counter(key.outcome for key in plan.keys)
    parts = [f"{sum(bool(key.changes) for key in plan.keys):,} with changes"]
    words = {"waits": "stopped at a wait", "paused": "paused", "failed": "failed"}
    parts += [f"{endings[name]:,} {text}" for name, text in words.items() if endings[name]]  # type: ignore[index]
    yield click.style(f"{count(len(plan.keys), 'key')}: {', '.join(parts)}.", bold=True)
    for (action, resource), number in sorted(changes.items()):
        yield _line(2, _SIGNS[action], f"{action} {number:,} of {resource}")
