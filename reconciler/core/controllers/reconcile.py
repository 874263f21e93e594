"""`@app.reconcile`: a key is an object, and a run gets the latest state of it."""

from reconciler.core.cache.overlay import Origin
from reconciler.core.cache.store import Change, Store
from reconciler.core.controllers.base import Controller, Running
from reconciler.core.instructions import LogLine, StartRun
from reconciler.core.pacing.jobs import Job, Pace
from reconciler.core.scheduling.queue import Cause
from reconciler.core.watching.sources import Source
from reconciler.objects.conditions import READY, only_reports_failure
from reconciler.objects.entry import Entry
from reconciler.objects.filters import counts
from reconciler.objects.marks import is_paused
from reconciler.objects.resource import is_built_in
from reconciler.objects.selectors import labels_match
from reconciler.routes import ToItself
from reconciler.wire import Run
from reconciler.wire.work import Reconcile, Work

_EDITED = ("metadata.labels", "metadata.annotations")


class ReconcileController(Controller):
    """Runs a key with its object as the key knows it, and keeps its finalizer and `ready=`."""

    primary: Source

    def work_for(self, run: Running) -> Work | None:
        key, group, state = run.item.key, run.item.group, self.current_state(run)
        if state is None:
            return None
        work = Reconcile(*state, group and group.removeprefix(self.prefix_of(key)))
        if self.spec.finalizer:
            work.has_daemon = any(one.delays_finalizing(self.primary, key) for one in self.peers())
        if self.spec.ready:
            work.ready_types = self._ready_types(key, work.entry)
        return work

    def begin(self, run: Running, message: Run) -> StartRun:
        store = self.primary.store_for(run.item.key) if self.spec.ready else None
        resource = store and self.primary.resources.get(store.resource_id)
        ready = (self.spec.ready, resource) if self.spec.ready and resource else None
        return StartRun(message, run.seat, run.started, message.timeout, ready=ready)

    def _ready_types(self, key: str, entry: Entry) -> tuple[str, ...]:
        """The `ready=` of this object's controllers, if they speak for the object as a whole."""
        types = tuple(
            one.spec.ready
            for one in self.peers()
            if one.spec.ready and one.primary and one.primary.selects(self.primary, key, entry)
        )
        resource = self.primary.resource
        return types if READY in types and resource and not is_built_in(resource.group) else ()

    def current_state(self, run: Running) -> tuple[Entry, bool] | None:
        """The key's object, and whether the worker must read it afresh."""
        store = self.primary.store_for(run.item.key)
        if store is None:
            return None
        view, scope = self._parts.overlay.view(run.writer), store.scope
        key = run.item.key.removeprefix(store.prefix)
        entry = view.lookup(store, key)
        if entry and view.written and scope.filtered and entry is not store.entries.get(key):
            # Our own write may have taken it out of the selectors.
            entry = entry if labels_match(scope.labels, entry.labels()) else None
        if entry is None:
            leaver = self.unselected(run.item.key)
            return (leaver, True) if leaver and leaver.deleting else None
        return entry, not store.follows or view.is_ahead_of(store)

    def grouped_state(self, key: str) -> Entry | None:
        store, view = self.primary.store_for(key), self._parts.overlay.view((self.name, key))
        return view.lookup(store, key.removeprefix(store.prefix)) if store else None

    def origin_of(self, source: Source, change: Change) -> Origin | None:
        if change.old and source is self.primary:
            # Until now, changes of what it newly refers to could not find this key.
            paths = self.spec.indexed_paths
            if paths and counts(paths, change.old, change.entry):
                return None
            if self.spec.paused_by and self._pauses_or_resumes(source, change):
                return None
        return source.origin_of(change)

    def receive(self, source: Source, change: Change, cause: Cause) -> None:
        is_primary = source is self.primary
        if self.fights.keys and is_primary and self._is_edit(change):
            is_deletion = change.entry.deleting or change.type == "DELETED"
            self.fights.note_edit(change.key, is_deletion=is_deletion)
        if self.spec.ready and is_primary and self._is_echo_of_failure(change):
            self.stats.filtered += 1
            if run := self.running.get(change.key):
                run.failure_of_other = cause
        elif is_primary:  # As the general way would, but this is nearly every event.
            origin, key = self.origin_of(source, change), change.prefix + change.entry.key
            self.wake_valid(key, cause, not change.initial, origin, change.writer)
        else:
            super().receive(source, change, cause)

    def _is_edit(self, change: Change) -> bool:
        if change.writer == (self.name, change.key):
            return False
        old, new = change.old, change.entry
        return (
            old is None
            or change.type != "MODIFIED"
            or counts(_EDITED, old, new)
            or counts("generation", old, new)
        )

    def _is_echo_of_failure(self, change: Change) -> bool:
        """Controllers that fail on one object would wake each other in spite of their backoffs."""
        key, old, new = change.key, change.old, change.entry
        item = self.queue.items.get(key)
        may_be_failing = key in self.failing.for_good or (
            item and (item.failures or item.running_in)
        )
        is_echo = change.writer == (self.name, key)
        if is_echo or not (may_be_failing and old and change.type == "MODIFIED"):
            return False
        return only_reports_failure(old, new)

    def passes_filter(self, source: Source, change: Change) -> bool:
        if source.passes_filter(change, self.primary) or self._pauses_or_resumes(source, change):
            return True
        # A condition speaks of a generation, and only a run can say that a new one is in order.
        old, is_primary = change.old, source is self.primary
        if self.spec.ready and is_primary and old and old.generation != change.entry.generation:
            return True
        # A finalizer that someone stripped must be put back.
        finalizer = self.spec.finalizer if is_primary else None
        return finalizer is not None and finalizer not in change.entry.finalizers()

    def _pauses_or_resumes(self, source: Source, change: Change) -> bool:
        """The worker looks at the annotation itself, since it may read the object afresh."""
        name, old = self.spec.paused_by, change.old
        if not (name and old and source is self.primary):
            return False
        return is_paused(name, old.annotations()) != is_paused(name, change.entry.annotations())

    def trigger_all(self) -> None:
        self._parts.jobs.coalesce((self, "trigger"), self._wake_all)

    def _wake_all(self) -> Job[None]:
        pace = Pace()
        for store in list(self.primary.stores.values()):
            for key in list(store.entries):
                self.wake(store.prefix + key, ("triggered", "", ""), urgent=False)
                if pace.is_due():
                    yield

    def stopped_watching(self, source: Source, store: Store) -> Job[None]:
        finalizer, left, shards = self.spec.finalizer, 0, self._parts.shards
        if not (finalizer and isinstance(source.route, ToItself)):
            return
        pace = Pace()
        for entry in list(store.entries.values()):
            key = store.prefix + entry.key
            has_moved = (shards.by_namespace or shards.by_cluster) and not self.serves(key)
            is_unwatched = not (has_moved or source.store_for(key))
            left += is_unwatched and finalizer in entry.finalizers()
            if pace.is_due_after(entry):
                yield
        if left:
            text = (
                f"{store.scope} are no longer watched, and {left} of them still carry the "
                f"finalizer {finalizer}. Deleting one will hang until it is watched again or "
                "the finalizer is removed."
            )
            self._parts.outbox.append(LogLine(text))

    def is_gone(self, key: str) -> bool:
        is_unwatched = key not in self.running and self.primary.store_for(key) is None
        return is_unwatched or super().is_gone(key)
