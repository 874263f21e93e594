"""What must be true between any two commands. Only tests ask, since it looks at every key."""

from collections import Counter

from reconciler.core.controllers.parts import Parts
from reconciler.core.controllers.wiring import Wiring


def check(parts: Parts, wiring: Wiring) -> None:
    parts.overlay.check_invariants()
    assert all(store.subscribers for store in parts.cache.stores.values())
    for one in wiring.all_controllers():
        queue = one.queue
        assert queue.running == len(one.running) == sum(it.running for it in queue.lanes.values())
        for key, item in queue.items.items():
            assert bool(item.running_in) == (key in one.running), key
            assert bool(item.running_in) + bool(item.waiting_in) + item.awaits_group <= 1, key
            assert item.running_in or item.due is not None, key
    runs = (run for one in wiring.controllers.values() for run in one.running.values())
    groups = Counter(run.item.group for run in runs if run.item.group)
    assert groups.total() == len(groups), "Two keys of one group run at once."


def check_at_rest(parts: Parts, wiring: Wiring) -> None:
    assert not (parts.overlay.views or parts.overlay.pending or parts.tracker.by_key)
    assert not (
        parts.tracked_lists.by_key or any(map(parts.is_tracked, parts.cache.stores.values()))
    )
    assert not any(seat.runs or seat.slots_taken for seat in parts.scheduler.seats.values())
    assert parts.blame.is_idle and not parts.scheduler.groups
    for one in wiring.all_controllers():
        assert not (one.queue.items or one.queue.spares or one.last_reads or one.waits.keys), (
            one.name
        )
        assert not (one.backlog and (one.backlog.size or one.backlog.changes)), one.name
