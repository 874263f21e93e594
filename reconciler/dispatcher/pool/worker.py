"""One worker, as the dispatcher sees it."""

import asyncio
import contextlib
import signal

from reconciler import wire
from reconciler.core.instructions import StartRun
from reconciler.dispatcher import clock
from reconciler.dispatcher.pool.processes import WorkerProcess


class Worker:
    """How far a process has booted, what it runs, and whether it is on its way out."""

    def __init__(self, seat: int, name: str, process: WorkerProcess) -> None:
        self.id = process.id
        self.seat = seat
        self.name = name
        self.process = process
        self.declared: wire.Declared | None = None
        self.boot_error: str | None = None
        self.ready = False
        self.leaving = False  # It gets no more runs, and exits when it has none.
        self.told_to_exit_at: float | None = None
        self.killed = False  # By us, for no fault of any run.
        self.debugging = False
        self.runs: dict[int, StartRun] = {}
        # Once false, the check for timeouts skips its runs, which may be thousands of daemons.
        self.may_time_out = False
        self.finished_runs = 0
        self.busy_at = self.born_at = clock.now()
        self.changed = asyncio.Event()  # Set at each step of its boot.
        self.gone = asyncio.Event()

    @property
    def has_ended(self) -> bool:
        return self.process.exit_code() is not None

    @property
    def failed(self) -> bool:
        return bool(self.process.exit_code())

    @property
    def fate(self) -> str:
        code = self.process.exit_code() or 0
        if code >= 0:
            return f"exited with status {code}"
        with contextlib.suppress(ValueError):
            return f"was killed by {signal.Signals(-code).name}"
        return f"was killed by signal {-code}"

    def booted(self, message: wire.Booting) -> None:
        match message:
            case wire.Declared():
                self.declared = message
            case wire.BootFailed():
                self.boot_error = message.message
            case wire.Ready():
                self.ready = True
        self.changed.set()

    def count_run(self) -> None:
        self.finished_runs += 1
        self.process.output.run_ended()

    def kill(self) -> None:
        """End it for a reason of ours, for which none of its runs is blamed."""
        self.leaving = self.killed = True
        self.process.kill()
