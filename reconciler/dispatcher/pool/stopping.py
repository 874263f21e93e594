"""Ending daemons and tasks: asking, naming one that goes on, and at last killing its worker."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass

from reconciler import wire
from reconciler.dispatcher import clock
from reconciler.dispatcher.pool.channel import Channel
from reconciler.dispatcher.pool.containment import log_failure
from reconciler.dispatcher.pool.worker import Worker
from reconciler.wire.work import Endless

WARN_AFTER = 3
MOST_NAMED = 10  # At a time, in one worker.


@dataclass(slots=True)
class _Asked:
    since: float
    is_named: bool = False


class StopRequests:
    """The daemons and tasks that have been asked to end, and have not ended yet."""

    def __init__(self, channel: Channel, patience: float) -> None:
        self._channel = channel
        self._patience = patience
        self._asked: dict[Worker, dict[int, _Asked]] = {}  # Each by run, oldest first.

    @property
    def is_waiting(self) -> bool:
        return bool(self._asked)

    def ask(self, worker: Worker, runs: Iterable[int]) -> None:
        """The messages leave with the next flush."""
        for run in runs:
            asked = self._asked.setdefault(worker, {})
            if run not in asked:
                asked[run] = _Asked(clock.now())
                self._channel.post(worker.id, wire.Stop(run))

    def ask_all(self, worker: Worker) -> None:
        self.ask(
            worker, (id for id, run in worker.runs.items() if isinstance(run.message.work, Endless))
        )
        self._channel.flush()

    def overdue(self, now: float) -> list[Worker]:
        """The workers that must be killed."""
        found = []
        for worker, asked in list(self._asked.items()):
            for run in asked.keys() - worker.runs.keys():
                del asked[run]
            if not asked:
                del self._asked[worker]
            elif not (worker.killed or worker.debugging) and self._name_late(worker, asked, now):
                found.append(worker)
        return found

    def _name_late(self, worker: Worker, asked: dict[int, _Asked], now: float) -> bool:
        for run, one in list(asked.items())[:MOST_NAMED]:
            if now - one.since > self._patience:
                text = "It has not stopped within --shutdown-timeout, so its worker is killed."
                log_failure(worker, worker.runs[run], text)
                return True
            if now - one.since > WARN_AFTER and not one.is_named:
                one.is_named = True
                text = f"It was asked to stop {WARN_AFTER} s ago. Make it end on ctx.stopping."
                log_failure(worker, worker.runs[run], text, level=logging.WARNING)
        return False
