"""The sample behind `reconciler top`: latencies, and the keys that stand out."""

import heapq
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import chain

from reconciler.core.controller import Controller
from reconciler.core.stats import BUCKETS
from reconciler.dispatcher.observe.status import Observer
from reconciler.reports import Activity, NotableKey

MOST = 10
RECENT_SECONDS = 300

_Candidate = tuple[float, str, str, str]  # Its value, controller, key and a note.


def activity(observer: Observer) -> Activity:
    controllers = observer.dispatcher.engine.wiring.controllers.values()
    now = time.monotonic()

    def top(candidates: Callable[[Controller, float], Iterable[_Candidate]]) -> list[NotableKey]:
        best = heapq.nlargest(MOST, chain.from_iterable(candidates(c, now) for c in controllers))
        return [NotableKey(name, key, value, note) for value, name, key, note in best]

    return Activity(
        status=observer.status(),
        bounds=list(BUCKETS),
        waited={one.name: one.stats.waited.counts for one in controllers},
        worked={one.name: one.stats.worked.counts for one in controllers},
        slowest=top(_slow),
        hottest=top(_hot),
        failing=top(_failing),
    )


def _slow(controller: Controller, now: float) -> Iterator[_Candidate]:
    name, running, history = controller.name, controller.running, controller.stats.history
    overrunning = set()
    for key, run in running.items():
        if key not in history or now - run.started > history[key].seconds:
            overrunning.add(key)
            yield now - run.started, name, key, "running"
    for key, last in history.items():
        if key not in overrunning and now - last.finished < RECENT_SECONDS:
            yield last.seconds, name, key, ""


def _hot(controller: Controller, now: float) -> Iterator[_Candidate]:
    for key, last in controller.stats.history.items():
        if (heat := last.heat_at(now)) >= 0.5:
            yield heat, controller.name, key, ""


def _failing(controller: Controller, now: float) -> Iterator[_Candidate]:
    items = controller.queue.items
    for key, item in items.items():
        if item.failures:
            yield item.failures, controller.name, key, item.error
    for spec, source in controller.sources.items():
        for key, item in source.mapper.queue.items.items() if source.mapper else ():
            if item.failures:
                yield item.failures, controller.name, f"(to= of {spec.kind} {key})", item.error
    for key, last in controller.stats.history.items():
        retried = key in items and items[key].failures
        if last.outcome == "permanent" and not retried and _exists(controller, key):
            yield 1, controller.name, key, f"Permanent: {last.error}"


def _exists(controller: Controller, key: str) -> bool:
    if controller.primary is None:
        return True
    sources = controller.sources.items()
    stores = (one.store_for(key) for spec, one in sources if spec.route in ("self", "finalizer"))
    return any(store and key in store.entries for store in stores)
