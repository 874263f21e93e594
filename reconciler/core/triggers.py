"""The gate between "something happened" and the queue: ownership, echoes and debounce."""

from collections import deque

from reconciler.core.cache.overlay import Origin
from reconciler.core.cache.store import Change, Writer
from reconciler.core.controller import Controller, Running
from reconciler.core.jobs import Job
from reconciler.core.placement import replica_shard_of
from reconciler.core.queue import Cause, Scheduler

MAX_HELD = 10_000


class Triggers:
    def __init__(self, scheduler: Scheduler, replica_shards: int | None) -> None:
        self.scheduler = scheduler
        self.now = 0.0  # The time that the engine was last given.
        self.replica_shards = replica_shards or 1
        self.owned = frozenset[int]() if replica_shards else frozenset([0])
        self.jobs: deque[Job[None]] = deque()
        self.warnings: list[str] = []
        self._warned: set[tuple[str, str]] = set()

    def owns(self, key: str) -> bool:
        if len(self.owned) == self.replica_shards:
            return True
        return bool(self.owned) and replica_shard_of(key, self.replica_shards) in self.owned

    def wake(
        self,
        controller: Controller,
        key: str,
        cause: Cause,
        *,
        urgent: bool = True,
        origin: Origin | None = None,
        writer: Writer | None = None,
    ) -> None:
        """Ask for a run. Give `origin` only for a change that may be the key's own write."""
        resource = controller.primary and controller.primary.resource
        if resource and resource.namespaced != ("/" in key):
            self._warn_of_key(controller, key, resource.namespaced)
        if not self.owns(key):
            return
        if origin is not None:
            run = controller.running.get(key)
            if writer == (controller.name, key) or (run and origin in run.own):
                controller.stats.echoes += 1
                return
            if run and len(run.held) < MAX_HELD:
                run.held.setdefault(origin, (cause, self.now))
                return
        self._request(controller, key, cause, self.now, urgent)

    def release_held(self, run: Running) -> None:
        """The run has reported all its writes, so what is still held came from someone else."""
        for cause, since in run.held.values():
            self._request(run.controller, run.item.key, cause, since, True)

    def deliver(self, controller: Controller, change: Change, cause: Cause) -> None:
        """Add to the ordered backlog of an events handler or a mapping function."""
        backlog, key = controller.backlog, change.entry.key
        assert backlog is not None
        # Any object may map to one of our keys.
        if not (self.owned if controller.maps_for else self.owns(key)):
            return
        collapsed = backlog.collapsed
        backlog.overflow_reported &= backlog.size > backlog.limit / 2
        if backlog.append(change):
            self._request(controller, key, cause, self.now, not change.initial)
        elif not change.initial and (item := controller.queue.items.get(key)) and item.waiting_in:
            self._request(controller, key, cause, self.now, True)
        if backlog.collapsed > collapsed and not backlog.overflow_reported:
            backlog.overflow_reported = True
            self.warnings.append(
                f"Controller {controller.name} is more than {backlog.limit >> 20} MiB of events "
                "behind, so it gets only the net change of each object until it catches up."
            )

    def warn_once(self, topic: tuple[str, str], text: str) -> None:
        """The topic is a controller's name and what the warning is about."""
        if topic not in self._warned:
            self._warned.add(topic)
            self.warnings.append(text)

    def _warn_of_key(self, controller: Controller, key: str, namespaced: bool) -> None:
        form = "namespace/name" if namespaced else "a name without a namespace"
        self.warn_once(
            (controller.name, "to="),
            f"A to= of controller {controller.name} gave {key!r}, which is no key of it and "
            f"wakes nothing. Its keys are {form}.",
        )

    def _request(
        self, controller: Controller, key: str, cause: Cause, since: float, urgent: bool
    ) -> None:
        at = since + controller.spec.debounce if urgent else since
        queue = controller.queue
        if self.scheduler.request(queue, key, cause, at=at, now=self.now, urgent=urgent):
            controller.stats.adds += 1
        else:
            controller.stats.merged += 1
