"""Waking the keys that refer to a changed object, of which there may be any number."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

from reconciler.core.cache.overlay import Origin
from reconciler.core.cache.store import Change
from reconciler.core.pacing.jobs import AT_ONCE, Job, Jobs, steps
from reconciler.core.scheduling.queue import Cause
from reconciler.core.watching.sources import Source
from reconciler.objects.resource import split_key
from reconciler.routes import ToReferrers


@dataclass(slots=True)
class Owed:
    """A wake for each of many keys, which stands for one change or several."""

    cause: Cause
    urgent: bool
    told: set[str]  # The keys that have heard of every one of those changes.

    def add(self, cause: Cause, urgent: bool, told: set[str]) -> None:
        self.cause, self.urgent, self.told = cause, self.urgent or urgent, self.told & told


class Referrers:
    def __init__(
        self, jobs: Jobs, running: Mapping[str, object], wake: Callable[..., None]
    ) -> None:
        self._jobs = jobs
        self._running = running
        self._wake = wake
        self._owed: dict[tuple[str, str], Owed] = {}  # By path and the changed object's key.

    def wake(
        self,
        primary: Source,
        route: ToReferrers,
        change: Change,
        cause: Cause,
        origin: Origin | None,
    ) -> None:
        path, target = route.path, route.as_seen(change.entry)
        urgent, writer = not change.initial, change.writer
        namespace, name = split_key(target)
        found = primary.peek(path, name, namespace)
        if found is not None and sum(map(len, found)) <= AT_ONCE:
            keys = [key for some in found for key in some]
        else:
            # Only now can an echo be recognised, so those that may have written it cannot wait.
            told = {key for some in found or () for key in self._running.keys() & some}
            if writer and any(writer[1] in some for some in found or ()):
                told.add(writer[1])
            keys = list(told)
            self._owed.setdefault((path, target), Owed(cause, urgent, told)).add(
                cause, urgent, told
            )
            rest = partial(self._wake_rest, primary, path, target)
            self._jobs.coalesce((self, path, target), rest)
        for key in keys:
            self._wake(key, cause, urgent=urgent, origin=origin, writer=writer)

    def _wake_rest(self, primary: Source, path: str, target: str) -> Job[None]:
        owed, (namespace, name) = self._owed.pop((path, target)), split_key(target)
        for keys in steps((yield from primary.search(path, name, namespace))):
            for key in keys:
                if key not in owed.told:
                    self._wake(key, owed.cause, urgent=owed.urgent)
            yield
