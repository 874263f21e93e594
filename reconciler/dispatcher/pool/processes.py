"""Starting, booting, stopping and reaping worker processes. The pool decides which and when."""

import asyncio
import contextlib
import signal
from collections.abc import Callable
from dataclasses import dataclass
from types import FrameType

from reconciler import wire
from reconciler.dispatcher import clock
from reconciler.dispatcher.descriptors import explain
from reconciler.dispatcher.launcher import Launcher
from reconciler.dispatcher.logs import LogWriter, log
from reconciler.dispatcher.pool.channel import Channel
from reconciler.dispatcher.pool.worker import Worker
from reconciler.dispatcher.settings import Settings
from reconciler.dispatcher.tasks import Tasks
from reconciler.dispatcher.turns import Turns
from reconciler.errors import SetupError
from reconciler.kube.auth.credentials import Credentials
from reconciler.process.watchdog import Watchdog

BOOT_TIMEOUT = 300
MIN_TEARDOWN = 3  # What an idle worker gets to exit, however short --shutdown-timeout is.
LATE_MESSAGE_SECONDS = 0.02  # For messages that were on their way when a process died.


@dataclass(eq=False)
class Processes:
    _settings: Settings
    _launcher: Launcher
    _channel: Channel
    _turns: Turns
    _tasks: Tasks
    _watchdog: Watchdog
    _credentials: Credentials
    _logs: LogWriter
    _died: Callable[[Worker], None]  # Called at once.
    _ended: Callable[[Worker], None]  # Called when its last messages have been read.
    _for_reviews: bool = False
    _dismissed: Callable[[Worker], None] | None = None  # Called once.

    def __post_init__(self) -> None:
        self.workers: dict[int, Worker] = {}
        self._reaped: set[Worker] = set()
        loop = asyncio.get_running_loop()

        others = signal.getsignal(signal.SIGCHLD) if self._for_reviews else None

        def child_ended(number: int, frame: FrameType | None) -> None:
            if callable(others):
                others(number, frame)
            if not loop.is_closed():
                loop.call_soon_threadsafe(self.reap)

        signal.signal(signal.SIGCHLD, child_ended)  # uvloop's add_signal_handler refuses this one.

    async def spawn(self, seat: int) -> Worker:
        """A new process that has imported the operator. Raises SetupError with the reason."""
        try:
            with contextlib.ExitStack() as on_failure:
                launched = self._launcher.take()
                on_failure.callback(self._launcher.discard, launched)
                self._channel.connect(launched.id)
                on_failure.pop_all()
        except OSError as error:
            raise SetupError(f"No worker process can be started. {explain(error)}") from None
        name = f"review-{seat}" if self._for_reviews else None
        worker = self.workers[launched.id] = Worker(seat, launched, self._logs, self._turns, name)
        if self._for_reviews:
            self._watchdog.spare(worker.pid)  # It cannot write, so it needs no Lease.
        self.reap()  # One that started early may have ended before we listened for that.
        await self._boot_step(worker, lambda: worker.declared is not None, "importing the operator")
        return worker

    async def start(self, worker: Worker) -> None:
        """Hand over the credentials, and wait for the lifespan."""
        # Someone else's request waits for a review, so that does not queue behind the runs.
        is_throttled = self._settings.kube_api_qps is not None and not self._for_reviews
        self._channel.send(worker.id, wire.Start(self._credentials.access, is_throttled))
        await self._boot_step(worker, lambda: worker.ready, "in its lifespan")

    def booted(self, worker: Worker, message: wire.Booting) -> None:
        match message:
            case wire.Declared():
                worker.declared = message
            case wire.BootFailed():
                worker.boot_error = message.message
            case wire.Ready():
                worker.ready = True
        worker.changed.set()

    def dismiss(self, worker: Worker) -> None:
        """Let it finish its runs, tear down and exit."""
        if self._dismissed and not worker.leaving:
            self._dismissed(worker)
        worker.leaving = True
        if worker.declared is None:
            self.kill(worker)
        elif not worker.runs and worker.told_to_exit_at is None:
            worker.told_to_exit_at = clock.now()
            self._channel.send(worker.id, wire.Exit())

    def kill(self, worker: Worker) -> None:
        worker.leaving = worker.killed = True
        worker.kill()

    def broadcast(self, message: wire.ToWorker) -> None:
        for worker in self.workers.values():
            self._channel.post(worker.id, message)
        self._channel.flush()

    def end_slow_exits(self, now: float) -> None:
        limit = max(self._settings.shutdown_timeout, MIN_TEARDOWN)
        for worker in self.workers.values():
            since = worker.told_to_exit_at
            if since and now - since > limit and not worker.killed:
                log.warning("Worker %s did not finish its teardown in time.", worker.name)
                self.kill(worker)

    def reap(self) -> None:
        for worker in self.workers.values():
            if worker not in self._reaped and worker.has_ended:
                self._reaped.add(worker)
                self._died(worker)
                worker.kill()  # Its children.
                self._watchdog.release(worker.pid)
                self._tasks.start(self._remove(worker))
        self._watchdog.ensure_running()

    async def _remove(self, worker: Worker) -> None:
        await asyncio.sleep(LATE_MESSAGE_SECONDS)
        await self._channel.drained()
        await self._turns.finish(worker.read_to_end())
        self._reaped.remove(worker)
        del self.workers[worker.id]
        self._channel.disconnect(worker.id)
        worker.gone.set()
        worker.changed.set()
        self._ended(worker)

    async def _boot_step(self, worker: Worker, is_done: Callable[[], bool], doing: str) -> None:
        try:
            async with asyncio.timeout(None if self._settings.sequential else BOOT_TIMEOUT):
                while not (is_done() or worker.boot_error or worker.gone.is_set()):
                    worker.changed.clear()
                    await worker.changed.wait()
        except TimeoutError:
            worker.boot_error = f"A worker spent {BOOT_TIMEOUT} s {doing}. Make that finish."
        except asyncio.CancelledError:
            self.dismiss(worker)
            raise
        if worker.boot_error:
            self.kill(worker)
            raise SetupError(worker.boot_error)
        if worker.gone.is_set():
            raise SetupError(f"A worker {worker.fate} while {doing}. Its output is in the log.")
