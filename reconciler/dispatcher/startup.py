"""The dispatcher's first steps. They import little, so the workers load while the rest does."""

import contextlib
import gc
import resource
import sys
import tempfile
from pathlib import Path

from reconciler.control.client import FOLDER_PREFIX, runtime_parent
from reconciler.dispatcher.descriptors import require_descriptors
from reconciler.dispatcher.launcher import Launcher
from reconciler.dispatcher.logs import LogWriter
from reconciler.dispatcher.settings import METRICS_FOLDER, Provision, Settings
from reconciler.errors import SetupError
from reconciler.process.watchdog import Watchdog


def run(settings: Settings, logs: LogWriter, provision: Provision | None = None) -> bool:
    """Returns whether the stop was clean. Raises SetupError for what the user must mend."""
    _allow_many_connections()
    require_descriptors(settings.workers)
    directory = _private_directory()
    watchdog = Watchdog(remove=directory)
    try:
        launcher = Launcher(settings, directory, watchdog)
        if settings.metrics_bind_address:
            launcher.environment["PROMETHEUS_MULTIPROC_DIR"] = str(_metrics_folder(directory))
        launcher.start_early()

        gc.disable()  # The modules stay, so a search of them would be for nothing, now or later.
        from reconciler.dispatcher import lifecycle

        gc.freeze()
        gc.enable()
        # Threads render metrics and write logs. After each I/O, the loop would wait 5 ms for them.
        sys.setswitchinterval(0.001)
        return lifecycle.run(settings, directory, watchdog, launcher, logs, provision)
    finally:
        watchdog.close()
        logs.flush()


def _private_directory() -> Path:
    try:
        return Path(tempfile.mkdtemp(prefix=FOLDER_PREFIX, dir=runtime_parent()))
    except OSError as error:
        raise SetupError(
            f"No temporary folder can be made: {error}. Point TMPDIR at a writable one."
        ) from None


def _allow_many_connections() -> None:
    """Each watch holds one, and there is a watch for each kind in each namespace."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 65536 if hard == resource.RLIM_INFINITY else min(hard, 65536)
    if soft != resource.RLIM_INFINITY and soft < wanted:
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def _metrics_folder(directory: Path) -> Path:
    folder = directory / METRICS_FOLDER
    try:
        folder.mkdir()
    except OSError as error:
        raise SetupError(
            f"The folder for metrics cannot be made: {error}. Point TMPDIR at one with room."
        ) from None
    return folder
