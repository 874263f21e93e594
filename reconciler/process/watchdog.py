"""A second process that kills our children when we die or miss a deadline.

It works when this process cannot: after SIGKILL, while stopped, or while a thread holds the GIL.
"""

import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path

_PROGRAM = Path(__file__).with_name("_watchdog_program.py")


class Watchdog:
    """Starts at once. Use it from one thread at a time.

    When this process dies or calls `close`, every guarded group is killed and `remove` is deleted.
    """

    def __init__(self, remove: Path | None = None) -> None:
        self._remove = remove.absolute() if remove else None
        self._groups: set[int] = set()
        self._spared: set[int] = set()
        self._deadline: float | None = None
        self._closed = False
        self._spawn()

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def guard(self, pgid: int) -> None:
        if pgid <= 1 or pgid == os.getpgrp():
            raise ValueError(
                f"{pgid} is not a child's own process group. "
                "Start the child with start_new_session=True and pass its pid."
            )
        self._groups.add(pgid)
        self._send(f"guard {pgid}")

    def spare(self, pgid: int) -> None:
        """This guarded group outlives a deadline, though not us."""
        self._spared.add(pgid)
        self._send(f"spare {pgid}")

    def release(self, pgid: int) -> None:
        """Call as soon as a group is reaped: the system may give its number to a stranger."""
        self._groups.discard(pgid)
        self._spared.discard(pgid)
        self._send(f"release {pgid}")

    def set_deadline(self, monotonic_time: float | None) -> None:
        """Kill every guarded group, once, when `time.monotonic()` passes this. None disarms."""
        self._deadline = monotonic_time
        self._send(f"deadline {monotonic_time}")

    def ensure_running(self) -> None:
        """Replace a watchdog that was killed. A deadline that has passed fires again."""
        if not self._closed and not self.alive:
            self._replace()

    def close(self) -> None:
        """Return once the guarded groups have been sent SIGKILL and the directory is gone."""
        if self._closed:
            return
        self._send("close")  # Closing the pipe would go unnoticed while a fork holds a copy.
        self._closed = True
        os.close(self._pipe)
        self._process.send_signal(signal.SIGCONT)
        self._process.wait()

    def _send(self, command: str) -> None:
        if self._closed:
            return
        try:
            os.write(self._pipe, f"{command}\n".encode())
        except (BrokenPipeError, BlockingIOError):  # Dead, or stopped until its pipe filled.
            if self._replace():
                os.write(self._pipe, f"{command}\n".encode())

    def _replace(self) -> bool:
        """False if none can start now. The next call tries again, and brings the whole state."""
        # Kill first: on seeing its pipe close, the old one would kill the groups.
        self._process.kill()
        self._process.wait()
        old_pipe = self._pipe
        with contextlib.suppress(OSError):
            self._spawn()
            os.close(old_pipe)
        return self._pipe != old_pipe

    def _spawn(self) -> None:
        command = [sys.executable, "-I", "-S", str(_PROGRAM), str(os.getpid())]
        reader, writer = os.pipe()
        # The child inherits the mask, which shields it until it has come to ignore these.
        mask = signal.pthread_sigmask(
            signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}
        )
        try:
            self._process = subprocess.Popen(
                [*command, str(self._remove or "")],
                stdin=reader,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd="/",
                start_new_session=True,
            )
        except BaseException:
            os.close(writer)
            raise
        finally:
            os.close(reader)
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        self._pipe = writer
        state = [f"guard {pgid}\n" for pgid in self._groups]
        state += [*(f"spare {pgid}\n" for pgid in self._spared), f"deadline {self._deadline}\n"]
        os.write(writer, "".join(state).encode())
        os.set_blocking(writer, False)  # A stuck watchdog must never stall its caller.
