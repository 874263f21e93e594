"""conda-forge packages in the user's cache directory, installed on first use."""

import fcntl
import json
import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from reconciler.errors import SetupError

CHANNEL = "conda-forge"


def installed_prefix(
    name: str,
    packages: Sequence[str],
    what: str,
    advice: str = "",
    *,
    fallbacks: Sequence[Sequence[str]] = (),
) -> Path:
    """`what` names the packages in messages, and `advice` follows the cure of a failure.

    If `packages` are not built for this machine, it installs the first of `fallbacks` that is.
    """
    default = Path.home() / ("Library/Caches" if sys.platform == "darwin" else ".cache")
    cache = Path(os.environ.get("XDG_CACHE_HOME") or default).absolute()
    prefix = cache / "sharded-reconciler" / f"{name}-{platform.machine()}"
    try:
        _install(prefix, [packages, *fallbacks], what, advice)
    except OSError as error:
        raise SetupError(
            f"Cannot install {what} in {prefix}: {error.strerror}. "
            f"Set XDG_CACHE_HOME to a folder that you can write to. {advice}"
        ) from error
    return prefix


def _install(prefix: Path, choices: Sequence[Sequence[str]], what: str, advice: str) -> None:
    complete = prefix / ".complete"  # Written last, so an interrupted install is done again.
    if complete.exists():
        return
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with open(prefix.parent / "install.lock", "w") as lock:
        message = f"Installing {what} from conda-forge into {prefix}, on first use only..."
        print(message, file=sys.stderr, flush=True)
        fcntl.flock(lock, fcntl.LOCK_EX)
        if complete.exists():
            return
        shutil.rmtree(prefix, ignore_errors=True)
        # In a process of its own, so that rattler's threads and memory do not stay with us.
        program = [sys.executable, "-P", "-m", "reconciler.local.installer"]
        installer = subprocess.run(
            [*program, str(prefix), CHANNEL, json.dumps(choices)],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            pass_fds=[lock.fileno()],  # It keeps the lock even if we are killed.
        )
        if installer.returncode != 0:
            ended = f"The installer ended with status {installer.returncode}. Try again."
            failure = installer.stderr.strip()[-2000:] or ended
            raise SetupError(f"Cannot install {what}: {failure}\n{advice}".strip())
        print(installer.stdout, end="", file=sys.stderr, flush=True)
        complete.touch()
