"""A real `reconciler run` process, and the runs that its handlers record. It is not public."""

import contextlib
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from reconciler.errors import SetupError
from reconciler.process.watchdog import Watchdog
from reconciler.testing.process import NO_LEASE, OperatorProcess
from reconciler.testing.run_records import FOLDER_VARIABLE, RecordedRun, RecordFile

POLL_INTERVAL = 0.1
START_TIMEOUT = 120.0
STOP_TIMEOUT = 30.0


class RecordedOperator:
    def __init__(self, process: OperatorProcess, folder: Path) -> None:
        self.process = process
        self.runs: list[RecordedRun] = []
        self._folder = folder
        self._files: dict[Path, RecordFile[RecordedRun]] = {}  # One for each worker.
        self._reconciled: dict[str, int] = {}

    def wait_until_started(self) -> None:
        """Return once a handler has run."""
        deadline = time.monotonic() + START_TIMEOUT
        while not self.runs:
            if time.monotonic() > deadline:
                raise self._failure(f"ran no handler within {START_TIMEOUT:g} s")
            self.poll()

    def wait_for(
        self,
        revisions: Mapping[str, int],
        *,
        patience: float = 60.0,
        progress: Callable[[int], None] = lambda done: None,
    ) -> bool:
        """Whether each key reached its revision. Gives up when none has for `patience` seconds."""
        waiting = dict(revisions)
        deadline = time.monotonic() + patience
        while True:
            behind = {k: r for k, r in waiting.items() if self._reconciled.get(k, -1) < r}
            if len(behind) < len(waiting):
                waiting, deadline = behind, time.monotonic() + patience
            progress(len(revisions) - len(waiting))
            if not waiting or time.monotonic() > deadline:
                return not waiting
            self.poll()

    def poll(self) -> None:
        """Pause briefly, then take in new runs. Raises SetupError if the operator has exited."""
        time.sleep(POLL_INTERVAL)
        if not self.process.running:
            raise self._failure(f"exited with status {self.process.wait()}")
        self.collect()

    def collect(self) -> None:
        for path in self._folder.glob("*.jsonl"):
            for run in self._files.setdefault(path, RecordFile(path, RecordedRun)).read_new():
                self.runs.append(run)
                if run.succeeded:
                    self._reconciled[run.key] = max(run.revision, self._reconciled.get(run.key, -1))

    def _failure(self, what: str) -> SetupError:
        last_lines = "\n".join(self.process.log.splitlines()[-15:])
        return SetupError(f"The operator {what}. Its log ends:\n{last_lines}")


@contextlib.contextmanager
def run_recorded(
    source: Path, flags: Sequence[str], env: Mapping[str, str] | None = None
) -> Iterator[RecordedOperator]:
    """Afterwards its processes and files are gone, and `runs` is complete."""
    folder = Path(tempfile.mkdtemp(prefix="reconciler-runs-")).absolute()
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(Watchdog(remove=folder).close)
        process = OperatorProcess(
            ["run", str(source), *flags],
            log_file=folder / "operator.log",
            # The safe path keeps a file such as ./operator.py from hiding the standard library's.
            env={**NO_LEASE, **(env or {}), FOLDER_VARIABLE: str(folder), "PYTHONSAFEPATH": "1"},
        )
        operator = RecordedOperator(process, folder)
        cleanup.callback(operator.collect)
        cleanup.callback(process.kill)
        try:
            yield operator
        finally:
            with contextlib.suppress(AssertionError):  # Too slow, so it is killed.
                process.stop(timeout=STOP_TIMEOUT)
