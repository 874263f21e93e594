"""Hands each message from a worker to the part that deals with it."""

from collections import Counter
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from reconciler import wire
from reconciler.core.engine import Engine
from reconciler.dispatcher import clock
from reconciler.dispatcher.logs import log
from reconciler.dispatcher.pool.channel import Channel
from reconciler.dispatcher.pool.containment import Containment, log_failure
from reconciler.dispatcher.pool.pool import Pool
from reconciler.dispatcher.pool.worker import Worker
from reconciler.dispatcher.questions import Questions

if TYPE_CHECKING:
    from reconciler.dispatcher.webhooks.reviewers import Reviewers


@dataclass(eq=False)
class Inbox:
    """Workers for runs and for reviews send some messages alike, and some of their own."""

    _engine: Engine
    _channel: Channel
    _pool: Pool
    _containment: Containment
    _questions: Questions
    requests: Counter[tuple[str, int]] = field(default_factory=Counter)  # By method and status.
    reviewers: "Reviewers | None" = None

    def count_request(self, method: str, status: int) -> None:
        self.requests[method, status] += 1

    def received(self, worker_id: int, messages: list[wire.ToDispatcher]) -> None:
        """The messages of a worker that is gone are dropped, since its runs have been settled."""
        if worker := self._pool.workers.get(worker_id):
            self._from_runner(worker, messages)
        elif self.reviewers and (worker := self.reviewers.workers.get(worker_id)):
            for message in messages:
                self._from_reviewer(self.reviewers, worker, message)

    def _from_runner(self, worker: Worker, messages: list[wire.ToDispatcher]) -> None:
        now = worker.busy_at = clock.now()
        for message in messages:
            match message:
                case wire.Done():
                    self._finish(worker, message, now)
                case wire.Ask():
                    self._questions.answer(worker.id, message, now)
                case _ if isinstance(message, wire.Report):
                    if message.run in worker.runs:
                        self._engine.report(message)
                case wire.Cancelled():
                    self._containment.cancelled(message)
                case wire.Garbled():
                    self._make_up_for(worker, message, now)
                case _:
                    self._from_any(worker, message)
        if worker.leaving:
            self._pool.exit_if_idle(worker)

    def _from_reviewer(
        self, reviewers: "Reviewers", worker: Worker, message: wire.ToDispatcher
    ) -> None:
        """Its reports of live reads are dropped, since a review has no next run."""
        match message:
            case wire.Reviewed():
                reviewers.answered(worker, message)
            case wire.Ask():
                message.run = wire.ANY_REVIEW
                self._questions.answer(worker.id, message, clock.now())
            case wire.Cancelled():
                reviewers.located(worker, message)
            case wire.Garbled(kind="Ask"):
                self._questions.refuse(worker.id, message.number, message.reason)
            case _:
                self._from_any(worker, message)

    def _from_any(self, worker: Worker, message: wire.ToDispatcher) -> None:
        match message:
            case wire.Requested():
                self.count_request(message.method, message.status)
            case wire.Receipt():
                self._channel.note(worker.id, message)
            case wire.Debugging():
                worker.debugging = True
            case _ if isinstance(message, wire.Booting):
                worker.booted(message)

    def _finish(self, worker: Worker, done: wire.Done, now: float) -> None:
        self._containment.finished(worker, worker.runs.pop(done.run), done)
        worker.count_run()
        worker.debugging = False
        self._engine.finish(done, now)

    def _make_up_for(self, worker: Worker, lost: wire.Garbled, now: float) -> None:
        """Nobody may be left waiting for the message, or for its answer."""
        problem = (
            f"Worker {worker.name} sent a {lost.kind} message that cannot be decoded: "
            f"{lost.reason}. Check the types of the values given to ctx and to the decorators."
        )
        if lost.kind == "Ask":
            self._questions.refuse(worker.id, lost.number, problem)
        elif not worker.ready:
            worker.booted(wire.BootFailed(problem))
        elif run := worker.runs.get(lost.number):
            log_failure(worker, run, problem)
            self._engine.lost_report(lost.number)
            if lost.kind == "Done":
                self._finish(worker, wire.Done(lost.number, "error", error=problem), now)
        else:
            log.error("%s", problem)
