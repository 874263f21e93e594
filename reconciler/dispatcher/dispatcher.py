"""The dispatcher: it puts the parts together, and carries out the engine's instructions."""

import asyncio
import contextlib
import time
from collections.abc import Callable
from concurrent.futures import CancelledError
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from reconciler import wire
from reconciler.core.engine import Engine
from reconciler.core.instructions import LogLine, MemberSecretsChanged, Reply, StartRun, StopRun
from reconciler.declared import OperatorSpec
from reconciler.dispatcher import clock
from reconciler.dispatcher.clusters.cluster import Cluster
from reconciler.dispatcher.clusters.login import ClusterLogin
from reconciler.dispatcher.declaring import prepare
from reconciler.dispatcher.folder import keep_folder
from reconciler.dispatcher.inbox import Inbox
from reconciler.dispatcher.lateness import RESTING_SECONDS, Lateness
from reconciler.dispatcher.launcher import Launcher
from reconciler.dispatcher.logs import LogWriter, log
from reconciler.dispatcher.pool.channel import Channel
from reconciler.dispatcher.pool.containment import Containment
from reconciler.dispatcher.pool.keeper import KeeperTools
from reconciler.dispatcher.pool.pool import Pool
from reconciler.dispatcher.pool.processes import Processes
from reconciler.dispatcher.pool.unready import mark_unready
from reconciler.dispatcher.questions import Questions
from reconciler.dispatcher.replicas.installations import scope_of
from reconciler.dispatcher.replicas.replica import Replica
from reconciler.dispatcher.settings import Provision, Settings, selected_controllers
from reconciler.dispatcher.tasks import Tasks
from reconciler.dispatcher.timer import Timer
from reconciler.dispatcher.turns import Turns
from reconciler.dispatcher.upkeep import report_shortages, return_freed_memory
from reconciler.errors import ApiError
from reconciler.kube.async_client import AsyncClient
from reconciler.kube.auth.credentials import Credentials
from reconciler.kube.events import EventContent, EventRecorder
from reconciler.kube.http import NoAnswer, Request, Response
from reconciler.objects.entry import Entry
from reconciler.process.tracing import is_tracing_wanted
from reconciler.process.watchdog import Watchdog
from reconciler.script import check_is_whole

if TYPE_CHECKING:
    from reconciler.dispatcher.members.fleet import MemberFleet
    from reconciler.dispatcher.webhooks.webhooks import Webhooks

TICK = 0.25


class Dispatcher:
    """It answers probes and commands from the first moment, long before it has a cluster."""

    def __init__(
        self,
        settings: Settings,
        directory: Path,
        watchdog: Watchdog,
        logs: LogWriter,
        tasks: Tasks,
        provision: Provision | None,
        launcher: Launcher,
    ) -> None:
        self.settings = settings
        self.tasks = tasks
        self.started_at = clock.now()
        self.stopping = False
        self.lateness = Lateness()
        self.replica: Replica | None = None  # With Leases, once the operator's name is known.
        self.webhooks: Webhooks | None = None  # Once an operator has declared some.
        self.fleet: MemberFleet | None = None  # Once it has declared member clusters.
        self.engine = engine = Engine(
            workers=settings.workers,
            sync_timeout=settings.cache_sync_timeout,
            replica_shards=settings.election.shards if settings.election else None,
            by_namespace=bool(settings.election and settings.election.by_namespace),
            by_cluster=bool(settings.election and settings.election.by_cluster),
            seed=time.time_ns(),
            tells_causes=is_tracing_wanted(),
        )
        self._directory = directory
        self._watchdog = watchdog
        self.turns = turns = Turns()
        self._timer = Timer(self.step)
        self._is_resting = False  # Nothing can be overdue until the engine acts again.
        self._acted = asyncio.Event()
        self._recorder: EventRecorder | None = None
        self._login = login = ClusterLogin(
            Credentials(settings.kubeconfig, settings.context, directory),
            lambda method, status: self.inbox.count_request(method, status),
        )
        self._connection = asyncio.Future[Cluster]()
        self._channel = channel = Channel(
            str(directory),
            turns,
            lambda worker, messages: self.inbox.received(worker, messages),
            self.step,
        )
        containment = Containment(
            engine, channel, self._record_event, self._mark_unready, sequential=settings.sequential
        )
        self.processes = processes = Processes(launcher, channel, turns, watchdog, logs)
        self._tools = KeeperTools(
            settings, processes, channel, tasks, lambda: login.credentials.access
        )
        self._provision = provision
        check = partial(prepare, settings, engine, self._connection, provision, self._register)
        self.pool: Pool = Pool(self._tools, engine, containment, check, self.step)
        questions = Questions(
            settings, engine, channel, tasks, self._connection, lambda: self.fleet
        )
        self.inbox: Inbox = Inbox(engine, channel, self.pool, containment, questions)

    @property
    def cluster(self) -> Cluster | None:
        return self._connection.result() if self._connection.done() else None

    async def start(self) -> None:
        self.tasks.start(self._tick())
        self.tasks.start(self.lateness.measure(self._is_idle))
        self.tasks.start(keep_folder(self._directory))
        self.tasks.start(report_shortages(self._directory))
        self.tasks.start(return_freed_memory())
        login = asyncio.ensure_future(self._login.credentials.load())
        try:
            # Side by side, but a mistake in the operator is reported before one in the kubeconfig.
            workers = await self.pool.import_operator()
            assert workers[0].declared is not None
            operator = workers[0].declared.operator
            selected_controllers(operator, self.settings)
            check_is_whole(operator, self.settings.target)
            await login
        finally:
            login.cancel()
            await asyncio.gather(login, return_exceptions=True)
        cluster = self._connect(operator.name)
        self._recorder = EventRecorder(operator.name, _for_threads(self._client_of))
        await self.pool.take_over(workers)
        if self.settings.election:
            self.replica = Replica(
                self.settings.election,
                operator.name,
                scope=scope_of(operator, self.settings),
                cluster=cluster,
                # Its own, or a watch would take the open connection that a renewal needs next.
                client=cluster.login.new_client(),
                engine=self.engine,
                pool=self.pool,
                watchdog=self._watchdog,
                tasks=self.tasks,
                lateness=self.lateness,
                step=self.step,
                catch_up_members=lambda: self.fleet.catch_up() if self.fleet else asyncio.sleep(0),
            )
        if self.webhooks and self._provision:  # The first objects should meet the hooks too.
            await self.webhooks.settled()
            await asyncio.to_thread(self._provision, [], True)

    async def drain(self, timeout: float) -> bool:
        self.stopping = True
        if self.replica:
            self.replica.stop_campaigning()
        self.pool.broadcast(wire.Stopping())
        if self.webhooks is None:
            return await self.pool.close(timeout)
        self.webhooks.begin_to_stop()
        is_clean = await self.pool.close(timeout)
        if self.replica:
            await self.replica.resign()  # Now, since a successor need not wait for the hooks.
        await self.webhooks.linger()
        return is_clean

    async def close(self) -> None:
        self.stopping = True
        await self.pool.kill_all()
        if self.replica:
            await self.replica.resign()
        if self.webhooks:
            await self.webhooks.close()
        self._timer.cancel()
        self.turns.close()
        await self.tasks.cancel_all()
        self._channel.close()
        await self._login.close()
        if self.fleet:
            await self.fleet.close()

    def step(self) -> None:
        """Let the engine act on everything that it has been told."""
        self.turns.take(self._step_engine)

    def _step_engine(self) -> bool:
        now = clock.now()
        may_run = self.replica is None or now < self.replica.fenced_at
        for instruction in self.engine.step(now, start_runs=may_run):
            match instruction:
                case StartRun():
                    self.pool.start_run(instruction)
                case StopRun(run):
                    self.pool.stop_run(run)
                case Reply(worker_id, answer):
                    self._channel.post(worker_id, answer)
                case LogLine(text, is_warning):
                    (log.warning if is_warning else log.info)("%s", text)
                case MemberSecretsChanged():
                    self._follow_members()
                case _ if not (self.fleet and self.fleet.takes(instruction)):
                    self._connection.result().watches.carry_out(instruction)
        self._channel.flush()
        if self._is_resting:
            self._acted.set()
            self.lateness.end_rest()
        next_at = self.engine.next_step_at()
        if next_at > now:
            self._timer.no_later_than(next_at, now)
        return next_at <= now

    def _follow_members(self) -> None:
        if self.fleet is None:
            from reconciler.dispatcher.members.fleet import MemberFleet

            home = self._connection.result()
            self.fleet = MemberFleet(home, self.tasks, self._broadcast, self._record_event)
        self.fleet.follow_secrets()
        asyncio.get_running_loop().call_soon(self.step)

    def _client_of(self, cluster: str) -> AsyncClient:
        """Raises Unreachable."""
        if cluster and self.fleet:
            return self.fleet.cluster_of(cluster).client
        return self._connection.result().client

    async def _register(self, operator: OperatorSpec) -> None:
        if operator.webhook_paths and self.webhooks is None:
            from reconciler.dispatcher.webhooks.reviewers import Reviewers
            from reconciler.dispatcher.webhooks.webhooks import Webhooks

            self.webhooks = Webhooks(
                self.settings,
                operator,
                await self._connection,
                self.tasks,
                self._directory,
                partial(Reviewers, self._tools),
            )
            self.inbox.reviewers = self.webhooks.reviewers
        if self.webhooks:
            await self.webhooks.register(operator)

    def _broadcast(self, message: wire.ToWorker) -> None:
        self.pool.broadcast(message)
        if self.webhooks:
            self.webhooks.reviewers.broadcast(message)

    def _record_event(self, subject: Entry, content: EventContent) -> None:
        if self._recorder:
            self._recorder.record(subject, content)

    def _mark_unready(
        self, run: StartRun, reason: str, message: str, then: Callable[[], None]
    ) -> None:
        async def write() -> None:
            cluster, declared = await self._connection, self.pool.declared
            name = declared.operator.name if declared else cluster.operator
            try:
                client = self._client_of(run.ready[1].cluster if run.ready else "")
                if wrote := await mark_unready(client, name, run, reason, message):
                    self.engine.report(wrote)
            except ApiError as error:
                log.warning(
                    "The status of %s cannot show that it failed: %s", run.message.key, error
                )
            then()
            self.step()

        self.tasks.start(write())

    def _connect(self, operator: str) -> Cluster:
        credentials, broadcast = self._login.credentials, self._broadcast
        credentials.subscribe(lambda access: broadcast(wire.NewAccess(access)))
        self.tasks.start(credentials.keep_fresh())
        kinds_changed = partial(broadcast, wire.KindsChanged())
        cluster = Cluster(
            self._login, self.engine, self.tasks, self.turns, self.step, kinds_changed, operator
        )
        self._connection.set_result(cluster)
        return cluster

    def _is_idle(self) -> bool:
        return self._is_resting and not (self.replica or self._acted.is_set())

    async def _tick(self) -> None:
        while True:
            if self._is_resting:
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(RESTING_SECONDS):
                        await self._acted.wait()
            if self._acted.is_set() or not self._is_resting:
                self._is_resting = False
                self._acted.clear()
                await asyncio.sleep(TICK)
            # First, for after a pause of this process the answers to old runs may be waiting.
            await self._channel.drained()
            now = clock.now()
            self.pool.check(now)
            if self.webhooks:
                self.webhooks.reviewers.check(now)
            self._watchdog.ensure_running()  # In case there was no file descriptor for a new one.
            keepers = [self.pool, *([self.webhooks.reviewers] if self.webhooks else ())]
            self._is_resting = not (self.stopping or any(one.needs_checks() for one in keepers))


def _for_threads(client_of: Callable[[str], AsyncClient]) -> Callable[[Request, str], Response]:
    loop = asyncio.get_running_loop()

    def send(request: Request, cluster: str) -> Response:
        try:
            return asyncio.run_coroutine_threadsafe(client_of(cluster).send(request), loop).result()
        except (RuntimeError, CancelledError):
            raise NoAnswer("The operator is stopping", sent=False) from None

    return send
