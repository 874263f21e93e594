"""Waking the keys that `ReferencedBy`, `SelectedBy` and `All` find, of which there may be many."""

from collections.abc import Callable, Mapping
from functools import partial

from reconciler.core.cache.overlay import Origin
from reconciler.core.cache.store import Change
from reconciler.core.pacing.jobs import AT_ONCE, Job, Jobs, steps
from reconciler.core.scheduling.queue import Cause
from reconciler.routes import KeySet


class Fanout:
    """Each set is one of the cache's collections, so many changes can share one pass over it."""

    def __init__(
        self, jobs: Jobs, running: Mapping[str, object], wake: Callable[..., None]
    ) -> None:
        self._jobs = jobs
        self._running = running
        self._wake = wake
        # For each pass that has yet to begin: its cause, whether it is urgent, and the keys that
        # have heard of every change that it stands for. The job keeps the set's id in use.
        self._passes: dict[int, tuple[Cause, bool, set[str]]] = {}

    def wake(self, sets: list[KeySet], change: Change, cause: Cause, origin: Origin | None) -> None:
        by_id = {id(one.keys): one for one in sets}
        urgent, writer = not change.initial, change.writer
        if sum(len(one.keys) for one in by_id.values()) <= AT_ONCE:
            at_once = [prefix + key for prefix, keys in by_id.values() for key in keys]
        else:
            # Only now can an echo be recognised, so those that may have written it cannot wait.
            writers, at_once = {*self._running, *(writer[1:] if writer else ())}, []
            for number, one in by_id.items():
                told = one.among(writers)
                at_once += told
                _, was_urgent, told_before = self._passes.get(number, (cause, urgent, told))
                self._passes[number] = cause, urgent or was_urgent, told & told_before
                self._jobs.coalesce((self, number), partial(self._wake_rest, one))
        for key in dict.fromkeys(at_once):
            self._wake(key, cause, urgent=urgent, origin=origin, writer=writer)

    def _wake_rest(self, found: KeySet) -> Job[None]:
        cause, urgent, told = self._passes.pop(id(found.keys))
        for number, keys in enumerate(steps(list(found.keys))):
            if number:
                yield
            for key in keys:
                if found.prefix + key not in told:
                    self._wake(found.prefix + key, cause, urgent=urgent)
