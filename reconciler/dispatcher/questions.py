"""Answering what workers ask."""

import asyncio
import math

from reconciler import wire
from reconciler.core.budget import Budget
from reconciler.core.engine import Engine
from reconciler.core.jobs import STEP, Job
from reconciler.dispatcher import clock
from reconciler.dispatcher.cluster.kinds import Kinds
from reconciler.dispatcher.pool.channel import Channel
from reconciler.dispatcher.settings import Settings
from reconciler.dispatcher.tasks import Tasks, in_steps
from reconciler.errors import ApiError, BadRequest, SetupError
from reconciler.kube.auth.credentials import Credentials

MAX_CHUNK_BYTES = 2**20
RENEWAL_TIMEOUT = 20


class Questions:
    def __init__(
        self,
        settings: Settings,
        engine: Engine,
        channel: Channel,
        tasks: Tasks,
        kinds: Kinds,
        credentials: Credentials,
    ) -> None:
        self._settings = settings
        self._engine = engine
        self._channel = channel
        self._tasks = tasks
        self._kinds = kinds
        self._credentials = credentials
        qps = settings.kube_api_qps
        self._budget = Budget(qps, settings.kube_api_burst or math.ceil(qps)) if qps else None

    def answer(self, worker: int, ask: wire.Ask) -> None:
        """What can be answered at once goes out with the next flush."""
        try:
            answer = self._answer(worker, ask)
        except BadRequest as error:
            answer = wire.Answer(error=str(error))
        if answer is not None:
            answer.id = ask.id
            self._channel.post(worker, answer)

    def _answer(self, worker: int, ask: wire.Ask) -> wire.Answer | None:
        question = ask.question
        if isinstance(question, wire.Get | wire.List) and ask.run not in self._engine.runs.running:
            raise BadRequest("This context's run has ended. Finish reading before returning.")
        match question:
            case wire.Get():
                return self._engine.get(ask.run, question)
            case wire.List():
                job = self._list(worker, ask.id, self._engine.list_(ask.run, question))
                if next(job, False) is None:  # It needs more than one step.
                    self._tasks.start(in_steps(job, self._channel.flush))
            case wire.Permit():
                return wire.Answer(delay=self._budget.take(clock.now()) if self._budget else 0)
            case wire.Enqueue(controller, key):
                self._engine.enqueue(controller, key)
                return wire.Answer()
            case wire.SetNamespaces(names):
                self._set_namespaces(names)
                return wire.Answer()
            case wire.Resolve(kind):
                self._tasks.start(self._resolve(worker, ask.id, kind))
            case wire.RenewAccess():
                self._tasks.start(self._renew(worker, ask.id, question))
        return None

    def _set_namespaces(self, names: list[str] | None) -> None:
        if self._settings.namespace_selector is not None:
            raise BadRequest("--namespace-selector picks the namespaces, so set_namespaces cannot.")
        if self._engine.triggers.replica_shards > 1:
            raise BadRequest(
                "With --replica-shards, set_namespaces would reach only this replica. "
                "Use --namespace-selector."
            )
        self._engine.wiring.set_namespaces(None if names is None else frozenset(names))

    def _list(self, worker: int, number: int, search: Job[wire.Answer]) -> Job[None]:
        answer = yield from search
        entries, start, size = answer.entries, 0, 0
        for end, entry in enumerate(entries, 1):
            size += entry.size
            if size > MAX_CHUNK_BYTES or end - start > 4 * STEP:
                self._channel.send(worker, wire.Answer(number, entries[start:end], more=True))
                start, size = end, 0
                yield
        answer.id, answer.entries = number, entries[start:]
        self._channel.send(worker, answer)

    async def _resolve(self, worker: int, number: int, spelling: str) -> None:
        try:
            # A declared kind keeps its meaning, even if a new CRD has made its name ambiguous.
            declared = self._engine.wiring.kinds.get(spelling)
            answer = wire.Answer(
                number, resource=declared or await self._kinds.resolve_afresh(spelling)
            )
        except SetupError as error:
            answer = wire.Answer(number, error=str(error))
        except ApiError as error:
            answer = wire.Answer(number, error=str(error), unavailable=True)
        self._channel.send(worker, answer)

    async def _renew(self, worker: int, number: int, question: wire.RenewAccess) -> None:
        renewal = self._tasks.start(self._credentials.refresh(question.rejected))
        await asyncio.wait([renewal], timeout=RENEWAL_TIMEOUT)
        self._channel.send(worker, wire.Answer(number, access=self._credentials.access))
