"""Freeing what belongs to keys that left without a last run, and the room that they took."""

import math
from collections.abc import Iterable
from typing import cast

from reconciler.core.cache.store import Store
from reconciler.core.controllers.aggregate import AggregateController
from reconciler.core.controllers.base import ControllerQueue
from reconciler.core.controllers.events import EventsController
from reconciler.core.controllers.parts import Parts
from reconciler.core.controllers.wiring import Wiring
from reconciler.core.pacing.jobs import Job, steps
from reconciler.core.pacing.shrinking import shrink
from reconciler.core.scheduling.queue import Queue
from reconciler.core.watching.tracking import Tracker


def tidy(parts: Parts, wiring: Wiring, tracker: Tracker) -> Job[None]:
    def is_gone(name: str, key: str) -> bool:
        controller = wiring.controllers.get(name)
        return controller is None or not controller.serves(key) or controller.is_gone(key)

    def has_left(queue: Queue, key: str) -> bool:
        return cast(ControllerQueue, queue).controller.is_gone(key)

    for one in wiring.all_controllers():
        if isinstance(one, EventsController):
            yield from one.tidy()
        elif isinstance(one, AggregateController):
            yield from one.members.tidy(one.sources.values())
    yield from parts.blame.tidy(parts.now, has_left)
    for owners in steps(list(tracker.by_owner)):
        for controller, key in owners:
            is_replaced = wiring.controllers.get(controller.name) is not controller
            if is_replaced or is_gone(controller.name, key):
                tracker.forget(controller, key)
        yield
    for controller in wiring.all_controllers():
        for keys in steps(list(controller.failed_for_good)):
            for key in keys:
                if not (controller.serves(key) and controller.has_object(key)):
                    controller.failed_for_good.pop(key, None)
            yield
        tables = (controller.last_reads, controller.last_wanted, controller.awaited_by)
        for table in tables:
            for keys in steps(list(table)):
                for key in keys:
                    if not controller.serves(key) or controller.is_gone(key):
                        table.pop(key, None)
                yield
        shrink(controller.failed_for_good, *tables)
        shrink(controller.queue.items, controller.queue.spares)
        for lane in controller.queue.lanes.values():
            shrink(lane.high, lane.low)
    for writers in steps(list(parts.overlay.views)):
        stores = parts.cache.stores.values()
        lowest = _lowest_positions(stores)
        lowest_served = _lowest_positions(store for store in stores if not store.refused)
        for writer in writers:
            gone = is_gone(*writer)
            parts.overlay.retire(writer, lowest_served if gone else lowest, gone=gone)
        yield
    yield from parts.group_writes.tidy(parts.now)
    yield from parts.scheduler.drop_outdated_timers()
    parts.overlay.shrink()
    shrink(tracker.by_owner, *(store.entries for store in parts.cache.stores.values()))


def _lowest_positions(stores: Iterable[Store]) -> dict[str, float]:
    lowest: dict[str, float] = {}
    for store in stores:
        name = store.scope.resource.name
        lowest[name] = min(store.position, lowest.get(name, math.inf))
    return lowest
