"""What is wrong with one watch, as the engine and the log are told."""

from typing import Any

from reconciler.core.engine import Engine
from reconciler.core.feed import Health
from reconciler.core.instructions import StartWatch
from reconciler.dispatcher.logs import log
from reconciler.dispatcher.retrying import ThrottledWarnings


class WatchHealth:
    """Failures add up here until `recover` clears them all."""

    def __init__(self, order: StartWatch, engine: Engine, warnings: ThrottledWarnings) -> None:
        self.is_stalled = False  # The server did not end the last watch when it should have.
        self.poll_at: float | None = None  # The next list, while the server refuses the watch.
        self._health = Health()
        self._order = order
        self._engine = engine
        self._warnings = warnings
        self._warned_of: set[str] = set()

    @property
    def problem(self) -> str | None:
        return self._health.problem

    @property
    def is_absent(self) -> bool:
        return self._health.is_absent

    def update(self, **changes: Any) -> None:
        self._health = self._health._replace(**changes)
        self._engine.feed.set_health(self._order.watch, self._health)

    def listed(self) -> None:
        """A list makes the cache current, unless the watch is known not to keep it so."""
        self.update(refused=False, cut_off=self.is_stalled or self.poll_at is not None)

    def report_problem(self) -> None:
        if problem := self.problem:
            self.update(cut_off=True)
            scope = self._order.scope
            cause = f"{scope.resource.name}: {problem}"
            if self._warnings.warn(cause, f"Cannot watch {scope}: {problem}. Retrying."):
                self._warned_of.add(cause)

    def recover(self) -> None:
        if self._warned_of:
            log.info("Watching %s again.", self._order.scope)
        while self._warned_of:
            self._warnings.forget(self._warned_of.pop())
        self.update(**Health()._asdict())
        self.is_stalled, self.poll_at = False, None
