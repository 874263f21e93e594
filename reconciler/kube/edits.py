"""The JSON patch of what a mutator changed, and of nothing else.

A class may add defaults, or spell a value its own way. So the object is compared with how it was
`before` the mutator, and each difference is made to what the server `sent`.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator
from typing import Any

from reconciler.objects.paths import canonical
from reconciler.objects.values import Object

# The server copies a list for each item that a patch adds or removes.
_MOST_ITEMS_PATCHED = 64
_ABSENT: Any = object()


def edited(sent: Any, before: Any, after: Any) -> Any:
    """What the server is to store."""
    if _is_same(before, after):
        return sent
    if isinstance(after, dict):
        sent, before = (one if isinstance(one, dict) else {} for one in (sent, before))
        return _edited_fields(sent, before, after)
    if all(isinstance(one, list) for one in (sent, before, after)) and len(sent) == len(before):
        origins = _origins(before, after)
        return [
            item if (at := origins.get(place)) is None else edited(sent[at], before[at], item)
            for place, item in enumerate(after)
        ]
    return after


def _edited_fields(sent: Object, before: Object, after: Object) -> Object:
    result = {name: it for name, it in sent.items() if name in after or name not in before}
    for name, value in after.items():
        value = edited(sent.get(name, _ABSENT), before.get(name, _ABSENT), value)
        if value is not _ABSENT:
            result[name] = value
    return result


def _origins(before: list[Any], after: list[Any]) -> dict[int, int]:
    """Where each item of `after` was, as told by its content, else its name, else its order."""
    origins: dict[int, int] = {}
    signs: tuple[Callable[[Any], Hashable], ...] = (canonical, _name_of)
    for sign in signs:
        taken, free = set(origins.values()), defaultdict[Hashable, deque[int]](deque)
        for at, item in enumerate(before):
            if at not in taken:
                free[sign(item)].append(at)
        for place, item in enumerate(after):
            if place not in origins and (alike := free.get(sign(item))):
                origins[place] = alike.popleft()
    return origins


def _name_of(item: Any) -> bytes:
    return canonical(item.get("name") if isinstance(item, dict) else None)


def patch_between(old: Any, new: Any, pointer: str = "") -> Iterator[Object]:
    if old is new or _is_same(old, new):
        return
    if isinstance(old, dict) and isinstance(new, dict):
        for name in old | new:
            here = f"{pointer}/{name.replace('~', '~0').replace('/', '~1')}"
            if name not in new:
                yield {"op": "remove", "path": here}
            elif name not in old:
                yield {"op": "add", "path": here, "value": new[name]}
            else:
                yield from patch_between(old[name], new[name], here)
    elif isinstance(old, list) and isinstance(new, list):
        yield from _patch_of_items(old, new, pointer)
    else:
        yield {"op": "replace", "path": pointer, "value": new}


def _patch_of_items(old: list[Any], new: list[Any], pointer: str) -> Iterator[Object]:
    start = _shared_length(old, new)
    end = _shared_length(old[start:][::-1], new[start:][::-1])
    gone, come = old[start : len(old) - end], new[start : len(new) - end]
    if len(gone) + len(come) > _MOST_ITEMS_PATCHED:
        yield {"op": "replace", "path": pointer, "value": new}
        return
    for place, pair in enumerate(zip(gone, come, strict=False), start):
        yield from patch_between(*pair, f"{pointer}/{place}")
    for _ in gone[len(come) :]:
        yield {"op": "remove", "path": f"{pointer}/{start + len(come)}"}
    for place, item in enumerate(come[len(gone) :], start + len(gone)):
        yield {"op": "add", "path": f"{pointer}/{place}", "value": item}


def _shared_length(one: list[Any], other: list[Any]) -> int:
    unlike = (at for at, pair in enumerate(zip(one, other, strict=False)) if not _is_same(*pair))
    return next(unlike, min(len(one), len(other)))


def _is_same(before: Any, after: Any) -> bool:
    return before == after and canonical(before) == canonical(after)  # To Python, True is 1.
