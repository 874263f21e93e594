"""`@app.aggregate`: a key is only a name, which the routes of many objects lead to."""

from collections import OrderedDict
from collections.abc import Sequence

from reconciler.core.cache.overlay import Origin
from reconciler.core.cache.store import Change, Store, Writer
from reconciler.core.controllers.base import Controller, Running
from reconciler.core.controllers.members import Members
from reconciler.core.controllers.parts import Parts
from reconciler.core.pacing.jobs import Job, steps
from reconciler.core.scheduling.queue import Cause
from reconciler.core.watching.sources import Source
from reconciler.declared import AGGREGATE_KEY, ControllerSpec
from reconciler.objects.resource import ResourceType, split_key
from reconciler.routes import KeySet, ToKey, ToSearched, ToSelecting
from reconciler.wire.work import Aggregate, Work

MAX_ENQUEUED = 10_000


class AggregateController(Controller):
    """A key lasts while it is fixed, or an object gives it, or it is among the latest enqueued."""

    def __init__(self, spec: ControllerSpec, parts: Parts) -> None:
        super().__init__(spec, parts)
        self.members = Members()
        # Keys that no object gives, so that nothing tells when their use ends. Oldest first.
        self._enqueued: OrderedDict[str, None] = OrderedDict()
        self._fixed: list[
            str
        ] = []  # One list for good, since a set of keys is known by its identity.

    def receive(self, source: Source, change: Change, cause: Cause) -> None:
        super().receive(source, change, cause)
        if not isinstance(source.route, ToKey | ToSelecting):
            self.note_member(source, change, source.route.keys(change.entry, None))

    def key_sets(self, route: ToSearched, change: Change) -> list[KeySet]:
        if not isinstance(route, ToSelecting):
            return []
        self._fixed[:] = self._fixed_keys()
        return [KeySet("", keys) for keys in (self.members.counts, self._enqueued, self._fixed)]

    def note_member(self, source: Source, change: Change, keys: Sequence[str]) -> None:
        """The state that this change brought gives these keys."""
        entry, keys = change.entry, () if change.type == "DELETED" else keys
        for key in self.members.note(source, change.key, entry.version, keys):
            self._enqueued.pop(key, None)
            # A key that wrote its own first member is not woken by that.
            if self.spec.resync and change.writer == (self.name, key):
                self.schedule(key, "resync", delay=self.spec.resync, urgent=False)

    def wake(
        self,
        key: str,
        cause: Cause,
        *,
        urgent: bool = True,
        origin: Origin | None = None,
        writer: Writer | None = None,
    ) -> None:
        if cause[0] in ("enqueued", "triggered") and key not in self.members.counts:
            self._enqueued[key] = None
            self._enqueued.move_to_end(key)
            if len(self._enqueued) > MAX_ENQUEUED:
                self._enqueued.popitem(last=False)
                self.warn_once(
                    "enqueued",
                    f"Controller {self.name} was given more than {MAX_ENQUEUED:,} keys by "
                    "ctx.enqueue, and only the latest keep their resyncs and what they track. "
                    "Let a Watch with to= give these keys.",
                )
        super().wake(key, cause, urgent=urgent, origin=origin, writer=writer)

    def work_for(self, run: Running) -> Work | None:
        return Aggregate()

    def start(self) -> None:
        super().start()
        self._wake_fixed_keys()

    def replay(self, shards: frozenset[int] | None = None) -> None:
        for source in self.sources.values():
            source.replay(shards)
        if self.started:
            self._wake_fixed_keys()

    def stopped_watching(self, source: Source, store: Store) -> Job[None]:
        """Its picture has shrunk, so it runs."""
        for step in steps(list(store.entries.values())):
            for entry in step:
                source.announce(store, entry)
            yield

    def tidy(self) -> Job[None]:
        yield from self.members.tidy(self.sources.values())
        yield from super().tidy()

    def has_namespaced_keys(self, primary: ResourceType | None) -> bool:
        routes = (source.route for source in self.sources.values() if source.wakes)
        return any(not isinstance(one, ToKey) or split_key(one.key)[0] for one in routes)

    def has_object(self, key: str) -> bool:
        return key in self.members.counts or key in self._enqueued or key in self._fixed_keys()

    def is_gone(self, key: str) -> bool:
        return key not in self.queue.items and not self.has_object(key)

    def _wake_fixed_keys(self) -> None:
        """They run even if there is no object at all."""
        for key in dict.fromkeys(self._fixed_keys()):
            self.wake(key, ("started", "", ""), urgent=False)

    def _fixed_keys(self) -> list[str]:
        routes = [source.route for source in self.sources.values() if source.wakes]
        routes = [route for route in routes if not isinstance(route, ToSelecting)]  # It gives none.
        keys = [route.key for route in routes if isinstance(route, ToKey)]
        return keys if routes else [AGGREGATE_KEY]
