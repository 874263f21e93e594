"""`@app.reconcile`: a key is an object, and a run gets the latest state of it."""

from reconciler.core.cache.overlay import Origin
from reconciler.core.cache.store import Change, Store
from reconciler.core.controllers.base import Controller, Running
from reconciler.core.instructions import LogLine
from reconciler.core.pacing.jobs import Job, Pace
from reconciler.core.scheduling.queue import Cause
from reconciler.core.watching.sources import Source
from reconciler.objects.conditions import only_reports_failure
from reconciler.objects.entry import Entry
from reconciler.objects.filters import counts
from reconciler.objects.selectors import labels_match
from reconciler.routes import ToFinalize, ToItself
from reconciler.wire.work import Reconcile, Work


class ReconcileController(Controller):
    primary: Source

    def work_for(self, run: Running) -> Work | None:
        state = self.current_state(run)
        return Reconcile(*state, run.item.group) if state else None

    def current_state(self, run: Running) -> tuple[Entry, bool] | None:
        """The key's object, and whether the worker must read it afresh."""
        key = run.item.key
        store = self.primary.store_for(key)
        if store is None:
            return None
        view, scope = self._parts.overlay.view(run.writer), store.scope
        entry = view.lookup(store, key)
        if entry and scope.filtered and entry is not store.entries.get(key):
            # Our own write may have taken it out of the selectors.
            entry = entry if labels_match(scope.labels, entry.labels()) else None
        if entry is None:
            leaver = self.unselected(key)
            return (leaver, True) if leaver and leaver.deleting else None
        return entry, not (store.follows and store.position >= view.min_version(scope.resource))

    def grouped_state(self, key: str) -> Entry | None:
        store = self.primary.store_for(key)
        return self._parts.overlay.view((self.name, key)).lookup(store, key) if store else None

    def unselected(self, key: str) -> Entry | None:
        """The metadata of an object that carries our finalizer, even outside the selectors."""
        sources = (one for one in self.sources.values() if isinstance(one.route, ToFinalize))
        return next((source.entry(key) for source in sources), None)

    def origin_of(self, source: Source, change: Change) -> Origin | None:
        if change.old and source is self.primary:
            # Until now, changes of what it newly refers to could not find this key.
            paths = tuple(filter(None, (spec.route.indexed_path for spec in self.sources)))
            if paths and counts(paths, change.old, change.entry):
                return None
        return source.origin_of(change)

    def receive(self, source: Source, change: Change, cause: Cause) -> None:
        if self.spec.ready and source is self.primary and self._is_echo_of_failure(change):
            self.stats.filtered += 1
            if run := self.running.get(change.entry.key):
                run.failure_of_other = cause
        else:
            super().receive(source, change, cause)

    def _is_echo_of_failure(self, change: Change) -> bool:
        """Controllers that fail on one object would wake each other in spite of their backoffs."""
        key, old, new = change.entry.key, change.old, change.entry
        item = self.queue.items.get(key)
        may_be_failing = key in self.failed_for_good or (
            item and (item.failures or item.running_in)
        )
        if not (may_be_failing and old and change.type == "MODIFIED") or change.writer == (
            self.name,
            key,
        ):
            return False
        return only_reports_failure(old, new)

    def passes_filter(self, source: Source, change: Change) -> bool:
        if source.passes_filter(change, self.primary):
            return True
        # A condition speaks of a generation, and only a run can say that a new one is in order.
        old, is_own = change.old, source is self.primary
        if self.spec.ready and is_own and old and old.generation != change.entry.generation:
            return True
        # A finalizer that someone stripped must be put back.
        finalizer = self.spec.finalizer if is_own else None
        return finalizer is not None and finalizer not in change.entry.finalizers()

    def trigger_all(self) -> None:
        self._parts.jobs.coalesce((self, "trigger"), self._wake_all)

    def _wake_all(self) -> Job[None]:
        pace = Pace()
        for store in list(self.primary.stores.values()):
            for key in list(store.entries):
                self.wake(key, ("triggered", "", ""), urgent=False)
                if pace.is_due():
                    yield

    def stopped_watching(self, source: Source, store: Store) -> Job[None]:
        finalizer, left = self.spec.finalizer, 0
        if not (finalizer and isinstance(source.route, ToItself)):
            return
        pace = Pace()
        for entry in list(store.entries.values()):
            has_moved = self._parts.ownership.by_namespace and not self.serves(entry.key)
            is_unwatched = not (has_moved or source.store_for(entry.key))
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
