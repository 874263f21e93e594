"""`@app.aggregate`: a key is only a name, which the routes of many objects lead to."""

from reconciler.core.cache.store import Store
from reconciler.core.controllers.base import Controller, Running
from reconciler.core.jobs import Job, steps
from reconciler.core.sources import Source
from reconciler.routes import ToKey
from reconciler.wire import AGGREGATE_KEY, Run


class AggregateController(Controller):
    def equip(self, run: Running, message: Run) -> bool:
        return True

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

    def has_object(self, key: str) -> bool:
        return True  # Its keys have none to lose.

    def is_gone(self, key: str) -> bool:
        return False

    def _wake_fixed_keys(self) -> None:
        """They run even if there is no object at all."""
        routes = [source.route for source in self.sources.values() if source.wakes]
        keys = [route.key for route in routes if isinstance(route, ToKey)]
        for key in dict.fromkeys(keys if routes else [AGGREGATE_KEY]):
            self.wake(key, ("started", "", ""), urgent=False)
