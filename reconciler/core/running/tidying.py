"""Freeing what belongs to keys that left without a last run, and the room that they took."""

import math
from collections.abc import Callable, Iterable
from typing import cast

from reconciler.core.cache.store import Store
from reconciler.core.controllers.base import ControllerQueue
from reconciler.core.controllers.parts import Parts
from reconciler.core.controllers.wiring import Wiring
from reconciler.core.pacing.jobs import Job, Pace, steps
from reconciler.core.pacing.shrinking import shrink
from reconciler.core.running.orphans import report_orphans
from reconciler.core.scheduling.queue import Queue
from reconciler.core.watching.tracked_lists import TrackedLists
from reconciler.core.watching.tracking import Tracker


def tidy(parts: Parts, wiring: Wiring) -> Job[None]:
    def is_gone(name: str, key: str) -> bool:
        controller = wiring.controllers.get(name)
        return controller is None or not controller.serves(key) or controller.is_gone(key)

    def has_left(queue: Queue, key: str) -> bool:
        return cast(ControllerQueue, queue).controller.is_gone(key)

    clock, tracker, pace = parts.clock, parts.tracker, Pace()
    for one in wiring.all_controllers():
        yield from one.tidy()
    yield from parts.blame.tidy(clock.now, has_left)
    for table in (tracker, parts.tracked_lists):
        yield from _forget_tracked(table, wiring, is_gone)
    for writers in steps(list(parts.member_askers)):
        for writer in (one for one in writers if is_gone(*one)):
            parts.member_askers.pop(writer, None)
        yield
    for one in wiring.owners:
        if one.spec.children_finalizer:
            yield from report_orphans(one, parts.declared.members)
    for writers in steps(list(parts.overlay.views)):
        stores = parts.cache.stores.values()
        lowest = _lowest_positions(stores)
        lowest_served = _lowest_positions(store for store in stores if not store.refused)
        for writer in writers:
            gone = is_gone(*writer)
            parts.overlay.retire(writer, lowest_served if gone else lowest, gone=gone)
        yield
    yield from parts.group_writes.tidy(clock.now)
    yield from parts.scheduler.drop_outdated_timers()
    parts.overlay.shrink()
    shrink(
        tracker.by_key,
        parts.tracked_lists.by_key,
        *(store.entries for store in parts.cache.stores.values()),
    )
    for store in list(parts.cache.stores.values()):
        yield from store.drop_unused_indexes(clock.now)
        if pace.is_due():
            yield
    yield from parts.compression.sweep()


def _forget_tracked(
    table: Tracker | TrackedLists, wiring: Wiring, is_gone: Callable[[str, str], bool]
) -> Job[None]:
    for trackers in steps(list(table.by_key)):
        for controller, key in trackers:
            is_replaced = wiring.controllers.get(controller.name) is not controller
            if is_replaced or is_gone(controller.name, key):
                table.forget(controller, key)
        yield


def _lowest_positions(stores: Iterable[Store]) -> dict[str, float]:
    lowest: dict[str, float] = {}
    for store in stores:
        lowest[store.resource_id] = min(store.position, lowest.get(store.resource_id, math.inf))
    return lowest
