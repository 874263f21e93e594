"""The operator of one play. It is started again whenever it dies, as a Pod's would be."""

import threading
from pathlib import Path
from typing import Any

from reconciler.errors import SetupError
from reconciler.testing.process import OperatorProcess, ask, unsettled
from reconciler.testing.shaking.stage import Stage
from reconciler.wire.process import SHAKE_VARIABLE

MOST_RESTARTS = 3
LAST_LINES = 15


class ShakenOperator:
    def __init__(self, stage: Stage, folder: Path, namespace: str) -> None:
        self._stage, self._folder = stage, folder
        self._flags = ["--workers=1", *([] if stage.watches_all else ["-n", namespace])]
        self._process: OperatorProcess | None = None
        self._restarts = 0
        self._lock = threading.RLock()
        self._closed = threading.Event()
        # A story may wait for the operator in the middle of a step.
        threading.Thread(target=self._keep_up, daemon=True).start()

    def start(self) -> None:
        with self._lock:
            if self._process is None and not self._closed.is_set():
                trial = {SHAKE_VARIABLE: str(self._folder)}
                self._process = self._stage.start(self._folder, *self._flags, **trial)

    def kill(self) -> None:
        with self._lock:
            if self._process:
                self._process.kill()
            self._process = None

    def close(self) -> None:
        self._closed.set()
        self.kill()

    def unsettled(self) -> list[str]:
        """Raises SetupError if it keeps ending by itself."""
        process = self._process
        if process and not process.running and self._restarts >= MOST_RESTARTS:
            last_lines = "\n".join(process.log.splitlines()[-LAST_LINES:])
            raise SetupError(f"The operator keeps exiting. Its log ends:\n{last_lines}")
        return unsettled(process) if process else ["it is starting"]

    def ask(self, command: str) -> Any:
        """None if it has just died."""
        try:
            return ask(process, command) if (process := self._process) else None
        except SetupError:
            return None

    def _keep_up(self) -> None:
        while not self._closed.wait(0.02):
            with self._lock:
                if self._process and not self._process.running and self._restarts < MOST_RESTARTS:
                    self._restarts += 1
                    self.kill()
                    self.start()
