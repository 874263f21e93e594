"""Keeping one controller from pruning a child that another controller of the object wants.

That happens when the code for a child moves between controllers, or when two of them use it. So
where controllers own the same kind, each run reports what it wanted.
"""

from collections.abc import Iterator

from reconciler.core.controllers.base import Controller, Running, Wanted
from reconciler.core.controllers.wiring import Wiring
from reconciler.objects.entry import Entry
from reconciler.wire import Done, MayPrune


def shared_kinds(run: Running, entry: Entry) -> tuple[str, ...]:
    ours = run.controller.owned_kinds()
    unshared = set(ours)
    for other in _others(run, entry) if ours else ():
        unshared -= other.owned_kinds()
        if not unshared:
            break
    return tuple(ours - unshared)


def may_prune(run: Running, child: MayPrune) -> bool:
    """If another controller has yet to say, the run's key is woken once it has."""
    key, primary = run.item.key, run.controller.primary
    entry = primary.entry(key) if primary else None
    for other in _others(run, entry) if entry else ():
        if child.resource not in other.owned_kinds():
            continue
        last, item = other.last_wanted.get(key), other.queue.items.get(key)
        is_busy = bool(item and (item.running_in or item.waiting_in or item.failures))
        is_unknown = last is None or (is_busy and last.version < run.version)
        if is_unknown or (last and (child.resource, child.key) in last.children):
            other.awaited_by.setdefault(key, set()).add(run.controller.name)
            return False
    return True


def note_end(wiring: Wiring, run: Running, done: Done) -> None:
    controller, key = run.controller, run.item.key
    if done.wanted is None:
        return
    earlier, wanted = controller.last_wanted.get(key), frozenset(done.wanted)
    controller.last_wanted[key] = Wanted(run.version, wanted)
    if earlier != controller.last_wanted[key]:
        for name in controller.awaited_by.pop(key, ()):
            if waiting := wiring.controllers.get(name):
                waiting.schedule(key, "repeated")


def _others(run: Running, entry: Entry) -> Iterator[Controller]:
    ours, key = run.controller.primary, run.item.key
    others = (one for one in run.controller.peers() if one is not run.controller)
    return (one for one in others if ours and one.primary and one.primary.selects(ours, key, entry))
