"""Waking whole groups of keys, as `All` and `SelectedBy` find them. A group may be of any size."""

from collections.abc import Callable, Collection, Mapping
from functools import partial

from reconciler.core.cache.overlay import Origin
from reconciler.core.cache.store import Change
from reconciler.core.controllers.referrers import Owed
from reconciler.core.pacing.jobs import AT_ONCE, Job, Jobs, steps
from reconciler.core.scheduling.queue import Cause


class Groups:
    """A group is one of the cache's own collections, so many changes can share one pass of it."""

    def __init__(
        self, jobs: Jobs, running: Mapping[str, object], wake: Callable[..., None]
    ) -> None:
        self._jobs = jobs
        self._running = running
        self._wake = wake
        self._owed: dict[int, Owed] = {}  # By the group's id, which its job keeps alive.

    def wake(
        self, groups: list[Collection[str]], change: Change, cause: Cause, origin: Origin | None
    ) -> None:
        groups = list({id(group): group for group in groups}.values())
        urgent, writer = not change.initial, change.writer
        if sum(map(len, groups)) <= AT_ONCE:
            keys = {key: None for group in groups for key in group}
        else:
            # Only now can an echo be recognised, so those that may have written it cannot wait.
            writers, keys = {*self._running, *(writer[1:] if writer else ())}, {}
            for group in groups:
                fewer, more = sorted((writers, group), key=len)
                told = {key for key in fewer if key in more}
                keys |= dict.fromkeys(told)
                self._owed.setdefault(id(group), Owed(cause, urgent, told)).add(cause, urgent, told)
                self._jobs.coalesce((self, id(group)), partial(self._wake_rest, group))
        for key in keys:
            self._wake(key, cause, urgent=urgent, origin=origin, writer=writer)

    def _wake_rest(self, group: Collection[str]) -> Job[None]:
        owed = self._owed.pop(id(group))
        for number, keys in enumerate(steps(list(group))):
            if number:
                yield
            for key in keys:
                if key not in owed.told:
                    self._wake(key, owed.cause, urgent=owed.urgent)
