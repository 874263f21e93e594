"""The JSON patch of what a mutator changed, and of nothing else.

A class may add defaults, or spell a value its own way. So the object is compared with how it was
`before` the mutator, and each difference is written against what the server `sent`.
"""

from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import Any

from reconciler.objects.paths import canonical
from reconciler.objects.values import Object

_ABSENT: Any = object()


def edits(sent: Any, before: Any, after: Any, pointer: str = "") -> Iterator[Object]:
    if _is_same(before, after):
        return
    if all(isinstance(one, dict) for one in (sent, before, after)):
        yield from _of_fields(sent, before, after, pointer)
    elif all(isinstance(one, list) for one in (sent, before, after)) and len(sent) == len(before):
        yield from _of_items(sent, before, after, pointer)
    else:
        verb = "add" if sent is _ABSENT else "replace"
        yield {"op": verb, "path": pointer, "value": _changed_part(before, after)}


def _of_fields(sent: Object, before: Object, after: Object, pointer: str) -> Iterator[Object]:
    for name in before | after:
        here = f"{pointer}/{name.replace('~', '~0').replace('/', '~1')}"
        if name in after:
            yield from edits(sent.get(name, _ABSENT), before.get(name, _ABSENT), after[name], here)
        elif name in sent:
            yield {"op": "remove", "path": here}


def _of_items(sent: list[Any], before: list[Any], after: list[Any], at: str) -> Iterator[Object]:
    matcher = SequenceMatcher(None, list(map(canonical, before)), list(map(canonical, after)))
    # From the end, so that no edit moves the places that the next ones name.
    for _, start, end, new_start, new_end in reversed(matcher.get_opcodes()):
        paired = min(end - start, new_end - new_start)
        for place in reversed(range(start + paired, end)):
            yield {"op": "remove", "path": f"{at}/{place}"}
        for place, item in enumerate(after[new_start + paired : new_end], start + paired):
            yield {"op": "add", "path": f"{at}/{place}", "value": item}
        for place, item in enumerate(after[new_start : new_start + paired], start):
            yield from edits(sent[place], before[place], item, f"{at}/{place}")


def _changed_part(before: Any, after: Any) -> Any:
    """Of a struct that the server did not send, the defaults stay unwritten."""
    if not (isinstance(before, dict) and isinstance(after, dict)):
        return after
    changed = (name for name in after if not _is_same(before.get(name, _ABSENT), after[name]))
    return {name: _changed_part(before.get(name), after[name]) for name in changed}


def _is_same(before: Any, after: Any) -> bool:
    return before == after and canonical(before) == canonical(after)  # To Python, True is 1.
