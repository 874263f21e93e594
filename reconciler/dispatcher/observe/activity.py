"""The sample behind `reconciler top`: latencies, and the keys that stand out."""

import heapq
from collections.abc import Callable, Iterable, Iterator
from itertools import chain

from reconciler.control.reports import Activity, NotableKey
from reconciler.core.controller import Controller
from reconciler.core.stats import BUCKETS
from reconciler.dispatcher import clock
from reconciler.dispatcher.observe.status import Observer

MOST = 10
RECENT_SECONDS = 300

_Candidate = tuple[float, str, str, str]  # Its value, controller, key and a note.


def activity(observer: Observer) -> Activity:
    controllers = observer.dispatcher.engine.wiring.controllers.values()
    now = clock.now()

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
    for key, failures, error in controller.failing():
        prefix = "Permanent: " if key in controller.failed_for_good else ""
        yield failures, controller.name, key, prefix + error
    for spec, source in controller.sources.items():
        for key, failures, error in source.mapper.failing() if source.mapper else ():
            yield failures, controller.name, f"(to= of {spec.kind_name} {key})", error
