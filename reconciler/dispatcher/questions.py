"""Answering what workers ask."""

import asyncio
import contextlib
import math
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from reconciler import wire
from reconciler.core.engine import Engine
from reconciler.core.scheduling.budget import Budget
from reconciler.dispatcher.clusters.cluster import Cluster
from reconciler.dispatcher.pool.channel import Channel
from reconciler.dispatcher.settings import Settings
from reconciler.dispatcher.tasks import Tasks
from reconciler.errors import ApiError, BadRequest, SetupError

if TYPE_CHECKING:
    from reconciler.dispatcher.members.fleet import MemberFleet

RENEWAL_TIMEOUT = 20


@dataclass(eq=False)
class Questions:
    """The engine answers most questions at once. Those that need the server get a task."""

    _settings: Settings
    _engine: Engine
    _channel: Channel
    _tasks: Tasks
    _cluster: Awaitable[Cluster]
    _fleet: "Callable[[], MemberFleet | None]"

    def __post_init__(self) -> None:
        qps, burst = self._settings.kube_api_qps, self._settings.kube_api_burst
        self._budget = Budget(qps, burst or math.ceil(qps)) if qps else None

    def answer(self, worker: int, ask: wire.Ask, now: float) -> None:
        """What can be answered at once goes out with the next flush."""
        try:
            if answer := self._answer(worker, ask, now):
                answer.id = ask.id
                self._channel.post(worker, answer)
        except BadRequest as error:
            self.refuse(worker, ask.id, str(error))

    def refuse(self, worker: int, number: int, reason: str) -> None:
        self._channel.post(worker, wire.Answer(number, error=reason))

    def _answer(self, worker: int, ask: wire.Ask, now: float) -> wire.Answer | None:
        match question := ask.question:
            case wire.Get():
                return self._engine.get(ask.run, question)
            case wire.List():
                self._engine.list_(ask.run, question, worker=worker, number=ask.id)
            case wire.Permit():
                return wire.Answer(delay=self._budget.take(now) if self._budget else 0)
            case wire.Enqueue(controller, key):
                is_woken = self._engine.enqueue_from(ask.run, controller, key, now)
                return wire.Answer(is_elsewhere=not is_woken)
            case wire.SetNamespaces(names):
                self._set_namespaces(names)
                return wire.Answer()
            case wire.Confirm():
                return wire.Answer()
            case wire.WriteBegins():
                self._engine.write_begins(ask.run)
                return wire.Answer()
            case wire.IsKey(controller, key):
                return wire.Answer(is_true=self._engine.is_key(controller, key))
            case wire.MayPrune():
                return wire.Answer(is_true=self._engine.may_prune(ask.run, question))
            case _:
                return self._of_clusters(worker, ask)
        return None

    def _of_clusters(self, worker: int, ask: wire.Ask) -> wire.Answer | None:
        fleet = self._fleet()
        match question := ask.question:
            case wire.RollCall():
                return self._engine.roster.call(ask.run)
            case wire.MemberAccess():
                return fleet.access_of(question) if fleet else wire.Answer()
            case wire.Resolve(_, cluster) | wire.Serves(_, cluster) if cluster and fleet:
                self._engine.roster.note_asker(ask.run)
                self._tasks.start(self._send_later(worker, ask.id, fleet.resolve(question)))
            case wire.Serves(kind):
                return self._serves(worker, ask, kind)
            case wire.Resolve(kind):
                self._tasks.start(self._resolve(worker, ask.id, kind))
            case wire.RenewAccess():
                self._tasks.start(self._renew(worker, ask.id, question))
        return None

    async def _send_later(self, worker: int, number: int, coming: Awaitable[wire.Answer]) -> None:
        answer = await coming
        answer.id = number
        self._channel.send(worker, answer)

    def _serves(self, worker: int, ask: wire.Ask, spelling: str) -> wire.Answer | None:
        overview = self._engine.overview()
        if spelling in overview.kinds or spelling in overview.unwatched_kinds:
            return self._is_served(ask, spelling)
        self._tasks.start(self._serves_afresh(worker, ask, spelling))
        return None

    async def _serves_afresh(self, worker: int, ask: wire.Ask, spelling: str) -> None:
        """Nobody has been looking for this kind, so discovery may be minutes old."""
        kinds = (await self._cluster).kinds
        try:
            with contextlib.suppress(SetupError):
                await kinds.resolve_afresh(spelling)
            answer = self._is_served(ask, spelling)
        except (ApiError, BadRequest) as error:
            answer = wire.Answer(ask.id, error=str(error), unavailable=isinstance(error, ApiError))
        kinds.refresh_soon()
        self._channel.send(worker, answer)

    def _is_served(self, ask: wire.Ask, spelling: str) -> wire.Answer:
        try:
            return wire.Answer(ask.id, is_true=self._engine.serves(ask.run, spelling))
        except SetupError as error:
            return wire.Answer(ask.id, error=str(error), unavailable=True)

    def _set_namespaces(self, names: list[str] | None) -> None:
        if self._settings.namespace_selector is not None:
            raise BadRequest("--namespace-selector picks the namespaces, so set_namespaces cannot.")
        if self._settings.election and self._settings.election.shards > 1:
            raise BadRequest(
                "With --replica-shards, set_namespaces would reach only this replica. "
                "Use --namespace-selector."
            )
        self._engine.set_namespaces(names)

    async def _resolve(self, worker: int, number: int, spelling: str) -> None:
        kinds = (await self._cluster).kinds
        try:
            # A declared kind keeps its meaning, even if a new CRD has made its name ambiguous.
            declared = self._engine.overview().kinds.get(spelling)
            resource = declared or await kinds.resolve_afresh(spelling)
            reason = kinds.blocked.get(resource.name)
            answer = wire.Answer(number, resource=resource, error=reason, unavailable=bool(reason))
        except SetupError as error:
            answer = wire.Answer(number, error=str(error))
        except ApiError as error:
            answer = wire.Answer(number, error=str(error), unavailable=True)
        self._channel.send(worker, answer)

    async def _renew(self, worker: int, number: int, question: wire.RenewAccess) -> None:
        credentials = (await self._cluster).login.credentials
        renewal = self._tasks.start(credentials.refresh(question.rejected))
        await asyncio.wait([renewal], timeout=RENEWAL_TIMEOUT)
        self._channel.send(worker, wire.Answer(number, access=credentials.access))
