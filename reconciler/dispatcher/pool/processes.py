"""What the operating system does for the pool: starting, signalling and reaping processes."""

import asyncio
import contextlib
import os
import signal
from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import NamedTuple

from reconciler.dispatcher.descriptors import explain
from reconciler.dispatcher.launcher import Launched, Launcher
from reconciler.dispatcher.logs import LogWriter
from reconciler.dispatcher.pool.channel import Channel
from reconciler.dispatcher.pool.last_words import LastWords
from reconciler.dispatcher.pool.line_pipe import LinePipe
from reconciler.dispatcher.pool.output import MAX_RECORD_BYTES, Output
from reconciler.dispatcher.turns import Turns
from reconciler.errors import SetupError
from reconciler.process.watchdog import Watchdog

LATE_MESSAGE_SECONDS = 0.02  # For messages that were on their way when a process died.


class ProcessUsage(NamedTuple):
    cpu_seconds: float = 0
    memory: int = 0


class WorkerProcess:
    """One child process and its pipes."""

    def __init__(self, launched: Launched, output: Output, turns: Turns) -> None:
        self.id = launched.id
        self.pid = launched.process.pid
        self.output = output
        self.last_words = LastWords()
        self._process = launched.process
        self._is_removed = False  # From then on, its number may be a stranger's.
        self._pipes = [
            LinePipe(launched.log, turns, output.take_records, MAX_RECORD_BYTES),
            LinePipe(launched.last_words, turns, self.last_words.add),
        ]
        if launched.stderr is not None:
            self._pipes.append(LinePipe(launched.stderr, turns, output.take_stderr))

    def exit_code(self) -> int | None:
        """None while it lives. Asking reaps it."""
        return self._process.poll()

    def usage(self) -> ProcessUsage:
        """Zero if it cannot be read, for that takes a file descriptor."""
        with contextlib.suppress(OSError):
            import psutil  # Most operators are never asked.

            with contextlib.suppress(psutil.Error):
                process = psutil.Process(self.pid)
                return ProcessUsage(sum(process.cpu_times()[:2]), process.memory_info().rss)
        return ProcessUsage()

    def dump_stacks(self) -> None:
        """Works even while a handler holds the GIL. The stacks arrive in `last_words`."""
        self._process.send_signal(signal.SIGUSR1)

    def kill(self) -> None:
        """End it and everything that it started."""
        if not self._is_removed:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, signal.SIGKILL)

    def read_to_end(self) -> Generator[None, None, None]:
        """Take what it left in its pipes, and close them."""
        for pipe in self._pipes:
            yield from pipe.read_to_end()
        self.output.unmute()
        self._is_removed = True


@dataclass(eq=False)
class Processes:
    """The dispatcher's worker processes of every sort. A `Keeper` decides which to start."""

    _launcher: Launcher
    _channel: Channel
    _turns: Turns
    _watchdog: Watchdog
    _logs: LogWriter

    def __post_init__(self) -> None:
        self._followed: dict[WorkerProcess, Callable[[], None]] = {}

    def launch(self, name: str) -> WorkerProcess:
        """Raises SetupError with the reason."""
        try:
            with contextlib.ExitStack() as on_failure:
                launched = self._launcher.take()
                on_failure.callback(self._launcher.discard, launched)
                self._channel.connect(launched.id)
                on_failure.pop_all()
        except OSError as error:
            raise SetupError(f"No worker process can be started. {explain(error)}") from None
        return WorkerProcess(launched, Output(name, self._logs), self._turns)

    def on_death(self, process: WorkerProcess, died: Callable[[], None]) -> None:
        self._followed[process] = died
        self.reap()  # One that started early may have ended before we listened for that.

    def exempt_from_lease(self, process: WorkerProcess) -> None:
        self._watchdog.spare(process.pid)

    async def remove(self, process: WorkerProcess) -> None:
        """Returns when the last messages and lines of a dead process have been handled."""
        await asyncio.sleep(LATE_MESSAGE_SECONDS)
        await self._channel.drained()
        await self._turns.finish(process.read_to_end())
        self._channel.disconnect(process.id)

    def reap(self) -> None:
        """Call this on each SIGCHLD."""
        for process in [one for one in self._followed if one.exit_code() is not None]:
            self._followed.pop(process)()
            process.kill()  # Its children may live on.
            self._watchdog.release(process.pid)
        self._watchdog.ensure_running()
