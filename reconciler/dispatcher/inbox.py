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
from reconciler.dispatcher.pool.processes import Processes
from reconciler.dispatcher.pool.worker import Worker
from reconciler.dispatcher.questions import Questions

if TYPE_CHECKING:
    from reconciler.dispatcher.webhooks.reviewers import Reviewers


@dataclass(eq=False)
class Inbox:
    _engine: Engine
    _channel: Channel
    _processes: Processes
    _containment: Containment
    _questions: Questions
    requests: Counter[tuple[str, int]] = field(default_factory=Counter)  # By method and status.
    reviewers: "Reviewers | None" = None

    def count_request(self, method: str, status: int) -> None:
        self.requests[method, status] += 1

    def received(self, worker_id: int, messages: list[wire.ToDispatcher]) -> None:
        worker = self._processes.workers.get(worker_id)
        if worker is None:
            if self.reviewers and (worker := self.reviewers.processes.workers.get(worker_id)):
                for message in messages:
                    self._from_reviewer(self.reviewers, worker, message)
            return  # Else it is dead, and its runs have been settled.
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
                case wire.Requested():
                    self.count_request(message.method, message.status)
                case wire.Receipt():
                    self._channel.note(worker.id, message)
                case wire.Cancelled():
                    self._containment.cancelled(message)
                case wire.Debugging():
                    worker.debugging = True
                case wire.Garbled():
                    self._make_up_for(worker, message, now)
                case _ if isinstance(message, wire.Booting):
                    self._processes.booted(worker, message)
        if worker.leaving:
            self._processes.dismiss(worker)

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
            case wire.Requested():
                self.count_request(message.method, message.status)
            case wire.Receipt():
                self._channel.note(worker.id, message)
            case wire.Cancelled():
                reviewers.located(worker, message)
            case wire.Debugging():
                worker.debugging = True
            case wire.Garbled(kind="Ask"):
                self._questions.refuse(worker.id, message.number, message.reason)
            case _ if isinstance(message, wire.Booting):
                reviewers.processes.booted(worker, message)

    def _finish(self, worker: Worker, done: wire.Done, now: float) -> None:
        self._containment.finished(worker, worker.runs.pop(done.run), done)
        worker.finished_runs += 1
        worker.output.run_ended()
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
            self._processes.booted(worker, wire.BootFailed(problem))
        elif run := worker.runs.get(lost.number):
            log_failure(worker, run, problem)
            self._engine.lost_report(lost.number)
            if lost.kind == "Done":
                self._finish(worker, wire.Done(lost.number, "error", error=problem), now)
        else:
            log.error("%s", problem)
