"""Copies of the engine's state, for status, probes and metrics. None leads back into the engine."""

import heapq
from collections.abc import Iterator
from copy import deepcopy
from itertools import islice
from typing import NamedTuple

from reconciler.core.controllers.base import Controller
from reconciler.core.controllers.parts import Parts
from reconciler.core.controllers.wiring import Wiring
from reconciler.core.scheduling.queue import Scheduler
from reconciler.core.scheduling.stats import Stats
from reconciler.core.scheduling.waits import Wait
from reconciler.core.watching.declared import DeclaredWatches
from reconciler.core.watching.watcher import Watcher
from reconciler.objects.resource import ResourceType
from reconciler.wire import Fought

MOST_NOTABLE = 10
MOST_CANDIDATES = 6000  # For each list of notable keys. The controllers share them equally.
RECENT_SECONDS = 300


class Overview(NamedTuple):
    """How far the controllers have come. Its cost does not grow with the keys."""

    controllers: list[str]
    starting: list[str]
    blind: list[str]  # No watch of theirs works.
    kinds: dict[str, ResourceType]  # By spelling.
    missing_kinds: dict[str, str]  # Why each spelling cannot be resolved.
    # No watch would tell if these spellings came or went, so discovery must keep looking.
    unwatched_kinds: set[str]
    namespaces: frozenset[str] | None  # None is all of them.
    awaits_namespaces: bool  # A selector picks them, and they have not been listed.

    @property
    def any_started(self) -> bool:
        return len(self.starting) < len(self.controllers)


class ControllerSnapshot(NamedTuple):
    name: str
    kind: str | None
    started: bool
    limit: float
    run_starts: list[float]  # Of the runs in progress.
    waiting_high: int
    waiting_low: int
    delayed: int
    failing: int
    waits: int  # The keys whose handlers wait, as opposed to those that wait for a slot.
    oldest_wait: Wait | None
    paused: int
    stats: Stats
    backlog: tuple[int, int] | None  # Its bytes, and the events that it has folded together.
    fights: list[Fought]
    lasts: bool = False


class WatchSnapshot(NamedTuple):
    objects: int
    position: float
    synced: bool
    settling: bool


class SeatSnapshot(NamedTuple):
    slots: int
    running: int
    waiting: int


Notable = tuple[float, str, str, str]  # A value, a controller, a key and a note.


class NotableKeys(NamedTuple):
    slowest: list[Notable]
    hottest: list[Notable]
    failing: list[Notable]
    waiting: list[Notable]


def overview(wiring: Wiring, parts: Parts) -> Overview:
    declared, asked = parts.declared, parts.asked_kinds.answers.keys()
    # The hooks stand in for the controllers of an operator that has none.
    watchers = list(wiring.controllers.values()) or declared.watchers
    return Overview(
        controllers=[one.name for one in watchers],
        starting=[one.name for one in watchers if not one.started],
        blind=[one.name for one in watchers if _is_blind(one, declared)],
        kinds=dict(declared.kinds),
        missing_kinds=dict(declared.missing_kinds),
        unwatched_kinds=declared.absent_kinds | (asked - declared.kinds.keys()),
        namespaces=declared.namespaces,
        awaits_namespaces=declared.awaits_namespaces,
    )


def of_controller(one: Controller, now: float) -> ControllerSnapshot:
    queue, primary, kind = one.queue, one.primary, None
    if primary:
        kind = primary.resource.name if primary.resource else primary.spec.kind_name
    high = sum(len(lane.high) for lane in queue.lanes.values())
    low = sum(len(lane.low) for lane in queue.lanes.values())
    return ControllerSnapshot(
        name=one.name,
        kind=kind,
        started=one.started,
        limit=queue.limit,
        run_starts=[run.started for run in one.running.values()],
        waiting_high=high,
        waiting_low=low,
        delayed=len(queue.items) - queue.running - high - low,
        failing=sum(each.failing.count() for each in (one, *one.mappers.values())),
        waits=len(one.waits.keys),
        oldest_wait=next(iter(one.waits.keys.values()), None),
        paused=len(one.waits.paused),
        stats=deepcopy(one.stats),
        backlog=(one.backlog.size, one.backlog.collapsed) if one.backlog else None,
        fights=list(one.fights.current(now)),
        lasts=one.spec.lasts,
    )


def of_seat(scheduler: Scheduler, number: int) -> SeatSnapshot:
    seat = scheduler.seat(number)
    return SeatSnapshot(seat.slots, seat.slots_taken, scheduler.waiting_on(number))


def notable_keys(controllers: list[Controller], now: float) -> NotableKeys:
    share = MOST_CANDIDATES // max(len(controllers), 1)
    candidates = (
        (key for one in controllers for key in of(one, now, share))
        for of in (_slow, _hot, _failing, _waiting)
    )
    return NotableKeys(*(heapq.nlargest(MOST_NOTABLE, keys) for keys in candidates))


def _is_blind(watcher: Watcher, declared: DeclaredWatches) -> bool:
    sources = [watcher.primary] if watcher.primary else list(watcher.sources.values())
    sources = [
        one for one in sources if not (declared.goes_without(one.spec) or one.spec.in_members)
    ]
    if sources and not any(source.resource for source in sources):
        return True
    stores = (store for source in sources for store in source.stores.values())
    works = any(store.synced and not store.problem for store in stores)
    return not works and any(source.stores for source in sources)


def _slow(controller: Controller, now: float, most: int) -> Iterator[Notable]:
    name, running, history = controller.name, controller.running, controller.history
    overrunning = set()
    for key, run in running.items():
        if key not in history or now - run.started > history[key].seconds:
            overrunning.add(key)
            yield now - run.started, name, key, "running"
    for key, last in islice(reversed(history.items()), most):
        if key not in overrunning and now - last.finished < RECENT_SECONDS:
            yield last.seconds, name, key, ""


def _hot(controller: Controller, now: float, most: int) -> Iterator[Notable]:
    for key, last in islice(reversed(controller.history.items()), most):
        if (heat := last.heat_at(now)) >= 0.5:
            yield heat, controller.name, key, ""


def _failing(controller: Controller, now: float, most: int) -> Iterator[Notable]:
    for key, failures, error in islice(controller.failing, most):
        prefix = "Permanent: " if key in controller.failing.for_good else ""
        yield failures, controller.name, key, prefix + error
    for source, mapper in controller.mappers.items():
        for key, failures, error in islice(mapper.failing, most):
            yield failures, controller.name, f"(to= of {source.spec.kind_name} {key})", error


def _waiting(controller: Controller, now: float, most: int) -> Iterator[Notable]:
    for key, wait in islice(controller.waits.keys.items(), MOST_NOTABLE):
        yield now - wait.since, controller.name, key, wait.message
    for key, since in islice(controller.waits.paused.items(), MOST_NOTABLE):
        yield now - since, controller.name, key, "It is paused."
