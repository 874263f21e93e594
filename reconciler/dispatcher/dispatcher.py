"""The dispatcher: it feeds the engine from the watches and the workers, and acts on its output."""

import asyncio
import math
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from reconciler import wire
from reconciler.core.controller import Controller
from reconciler.core.engine import Engine
from reconciler.dispatcher import clock
from reconciler.dispatcher.cluster.watches import Watches
from reconciler.dispatcher.folder import keep_folder
from reconciler.dispatcher.logs import LogWriter, log
from reconciler.dispatcher.pool.channel import Channel
from reconciler.dispatcher.pool.containment import Containment, log_failure
from reconciler.dispatcher.pool.pool import Pool
from reconciler.dispatcher.pool.processes import Processes
from reconciler.dispatcher.pool.worker import Worker
from reconciler.dispatcher.questions import Questions
from reconciler.dispatcher.replicas.replica import Replica
from reconciler.dispatcher.settings import Settings, configured_controllers, selected_controllers
from reconciler.dispatcher.summary import describe_operator, describe_start
from reconciler.dispatcher.tasks import Tasks
from reconciler.errors import SetupError
from reconciler.kube.async_client import AsyncClient
from reconciler.kube.auth.credentials import Credentials
from reconciler.process.watchdog import Watchdog

TICK = 0.25

# Called off the loop with the operator's CRDs, at the start and at each reload.
Provision = Callable[[list[dict[str, Any]]], None]


class Dispatcher:
    # These exist once the credentials are loaded.
    client: AsyncClient
    watches: Watches
    _questions: Questions

    def __init__(
        self,
        settings: Settings,
        directory: Path,
        watchdog: Watchdog,
        logs: LogWriter,
        tasks: Tasks,
        provision: Provision | None,
    ) -> None:
        self.settings = settings
        self.tasks = tasks
        self.connected = False
        self.requests: Counter[tuple[str, int]] = Counter()  # By method and status.
        self.engine = Engine(
            workers=settings.workers,
            sync_timeout=settings.cache_sync_timeout,
            replica_shards=settings.election.shards if settings.election else None,
            seed=time.time_ns(),
        )
        self.credentials = Credentials(settings.kubeconfig, settings.context, directory)
        self._channel = Channel(str(directory), self._received, self.step)
        self.processes = Processes(
            settings,
            str(directory),
            self._channel,
            watchdog,
            logs.write,
            lambda worker: self.pool.withdraw(worker),
            self._worker_ended,
        )
        self.pool = Pool(settings, self.engine, self.processes, tasks, self._prepare, self.step)
        self._containment = Containment(self.engine, self._channel, sequential=settings.sequential)
        self.replica: Replica | None = None  # With leader election or replica shards.
        self._directory = directory
        self._watchdog = watchdog
        self._provision = provision
        self._loop = asyncio.get_running_loop()
        self._timer: asyncio.TimerHandle | None = None
        self._timer_at = math.inf

    async def start(self) -> None:
        self.tasks.start(self._tick())
        self.tasks.start(keep_folder(self._directory))
        login = asyncio.ensure_future(self.credentials.load())
        try:
            # Side by side, but a mistake in the operator is reported before one in the kubeconfig.
            workers = await self.pool.import_operator()
            assert workers[0].declared is not None
            selected_controllers(workers[0].declared.operator, self.settings)
            await login
        finally:
            login.cancel()
            await asyncio.gather(login, return_exceptions=True)
        self._connect()
        await self.pool.take_over(workers)
        if self.settings.election:
            self.replica = Replica(
                self.settings.election,
                workers[0].declared.operator.name,
                client=self.client,
                engine=self.engine,
                pool=self.pool,
                watches=self.watches,
                watchdog=self._watchdog,
                tasks=self.tasks,
                step=self.step,
            )

    async def drain(self, timeout: float) -> bool:
        if self.replica:
            self.replica.stop_campaigning()
        self.processes.broadcast(wire.Stopping())
        return await self.pool.close(timeout)

    async def close(self) -> None:
        await self.pool.kill_all()
        if self.replica:
            await self.replica.resign()
        await self.tasks.cancel_all()
        if self.connected:
            self.connected = False
            await self.client.close()
        self._channel.close()

    def step(self) -> None:
        """Let the engine act on everything that it has been fed."""
        engine, now = self.engine, clock.now()
        engine.advance(now)
        may_run = self.replica is None or now < self.replica.fenced_at
        for run, message in engine.step(dispatch=may_run):
            worker = self.pool.seats[run.shard]
            worker.runs[run.id] = run
            self._channel.post(worker.id, message)
        self._channel.flush()
        if self.connected:
            self.watches.follow_cache()
        while engine.triggers.warnings:
            log.warning("%s", engine.triggers.warnings.pop(0))
        while engine.just_started:
            self._announce(engine.just_started.pop(0))
        due = engine.next_step_at()
        if due < self._timer_at:
            if self._timer:
                self._timer.cancel()
            # The loop counts whole milliseconds, and would spin through a shorter wait.
            delay = max(due - now, 0.001) if due > now else 0
            self._timer, self._timer_at = self._loop.call_later(delay, self._on_timer), due

    def _on_timer(self) -> None:
        self._timer, self._timer_at = None, math.inf
        self.step()

    def _connect(self) -> None:
        credentials, settings = self.credentials, self.settings
        self.client = AsyncClient(credentials.access, credentials.refresh, self._count_request)
        self.watches = Watches(self.engine, self.client, self.tasks, self.step, self._kinds_changed)
        self._questions = Questions(
            settings, self.engine, self._channel, self.tasks, self.watches.kinds, credentials
        )
        self.connected = True
        self.engine.wiring.own_namespace = credentials.access.namespace
        throttled = settings.kube_api_qps is not None
        self.processes.start_message = lambda: wire.Start(credentials.access, throttled)
        credentials.subscribe(self.client.use)
        credentials.subscribe(lambda access: self.processes.broadcast(wire.NewAccess(access)))
        self.tasks.start(credentials.keep_fresh())

    async def _prepare(self, declared: wire.Declared) -> Callable[[], None]:
        operator, earlier = declared.operator, self.pool.declared
        if earlier and self.settings.election and operator.name != earlier.operator.name:
            raise SetupError("The operator's name also names its Leases. Restart to change it.")
        for warning in declared.warnings:
            if earlier is None or warning not in earlier.warnings:
                log.warning("%s", warning)
        if self._provision:
            await asyncio.to_thread(self._provision, declared.crds)
        if earlier is None:
            await self.watches.start()
        kinds = self.watches.kinds
        specs = configured_controllers(operator, self.settings, kinds.resolve_if_known)
        for spec in specs:
            self.watches.check(spec)

        def install() -> None:
            self.engine.advance(clock.now())
            self.watches.is_first_start = earlier is None
            if earlier is None or earlier.operator.namespaces != operator.namespaces:
                self._choose_namespaces(operator, first=earlier is None)
            self.engine.declare(specs)
            self.watches.bind_kinds()
            server = self.credentials.access.server
            for line in describe_operator(operator.name, self.engine, self.settings, server):
                log.info("%s", line)

        return install

    def _choose_namespaces(self, operator: wire.OperatorSpec, *, first: bool) -> None:
        wiring, settings = self.engine.wiring, self.settings
        if settings.namespace_selector is not None:
            if first:
                wiring.follow_namespaces(settings.namespace_selector)
        elif first or not settings.namespaces:
            names = settings.namespaces or operator.namespaces
            wiring.set_namespaces(None if names is None else frozenset(names))

    def _received(self, worker_id: int, messages: list[wire.ToDispatcher]) -> None:
        worker = self.processes.workers.get(worker_id)
        if worker is None:
            return  # It is dead, and its runs have been settled.
        now = worker.busy_at = clock.now()
        self.engine.advance(now)
        for message in messages:
            match message:
                case wire.Done():
                    self._finish(worker, message)
                case wire.Ask():
                    self._questions.answer(worker.id, message)
                case wire.Wrote() | wire.Saw() | wire.Missed() | wire.Doubt() | wire.Track():
                    if message.run in worker.runs:
                        self.engine.runs.report(message)
                case wire.Requested():
                    self.requests[message.method, message.status] += 1
                case wire.Cancelled():
                    self._containment.cancelled(message)
                case wire.Debugging():
                    worker.debugging = True
                case wire.Garbled():
                    self._make_up_for(worker, message)
                case _:
                    self.processes.booted(worker, message)
        if worker.leaving:
            self.processes.dismiss(worker)

    def _finish(self, worker: Worker, done: wire.Done) -> None:
        self._containment.finished(worker, worker.runs.pop(done.run), done)
        worker.finished_runs += 1
        worker.debugging = False
        self.engine.runs.finish(done)

    def _make_up_for(self, worker: Worker, lost: wire.Garbled) -> None:
        """Nobody may be left waiting for the message, or for its answer."""
        problem = (
            f"Worker {worker.name} sent a {lost.kind} message that cannot be decoded: "
            f"{lost.reason}. Check the types of the values given to ctx and to the decorators."
        )
        if lost.kind == "Ask":
            self._channel.post(worker.id, wire.Answer(lost.number, error=problem))
        elif not worker.ready:
            self.processes.booted(worker, wire.BootFailed(problem))
        elif run := worker.runs.get(lost.number):
            log_failure(worker, run, problem)
            self.engine.writes.doubt_everything(run.writer)  # It may have told of a write.
            if lost.kind == "Done":
                self._finish(worker, wire.Done(run.id, "error", error=problem))
        else:
            log.error("%s", problem)

    def _worker_ended(self, worker: Worker) -> None:
        self.engine.advance(clock.now())
        was_idle = not worker.runs and not worker.killed
        self._containment.died(worker)
        self.pool.ended(worker, was_idle=was_idle)
        self.step()

    async def _tick(self) -> None:
        while True:
            await asyncio.sleep(TICK)
            # First, for after a pause of this process the answers to old runs may be waiting.
            self._channel.read()
            now = clock.now()
            for worker in self.processes.workers.values():
                if self._containment.check(worker, now):
                    self.pool.withdraw(worker)
            self.processes.end_slow_exits(now)
            self.pool.mend()

    def _announce(self, controller: Controller) -> None:
        line, complete = describe_start(controller)
        (log.info if complete else log.warning)("%s", line)

    def _kinds_changed(self) -> None:
        self.processes.broadcast(wire.KindsChanged())

    def _count_request(self, method: str, status: int) -> None:
        self.requests[method, status] += 1
