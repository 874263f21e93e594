"""How a command finds a running dispatcher and talks to it: one JSON line each way."""

import contextlib
import errno
import json
import os
import socket
import tempfile
from pathlib import Path
from typing import Any

from reconciler.errors import SetupError

FOLDER_PREFIX = "reconciler-"
SOCKET_NAME = "control"
MAX_PARENT_LENGTH = 60  # The path of a unix socket may have about 100 bytes.
ANSWER_TIMEOUT = 10


def runtime_parent() -> Path:
    """Where dispatchers make their private folders."""
    parent = tempfile.gettempdir()
    return Path(parent if len(os.fsencode(parent)) <= MAX_PARENT_LENGTH else "/tmp")


def is_listening(path: Path) -> bool:
    """Also true if the listener is too busy to accept, or is another user's."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(1)
        return connection.connect_ex(str(path)) in (0, errno.EAGAIN, errno.EACCES)


def find_dispatcher(given: Path | None) -> Path:
    if given is not None:
        return given
    found = [
        folder / SOCKET_NAME
        for folder in sorted(runtime_parent().glob(f"{FOLDER_PREFIX}*"))
        if _is_ours(folder) and is_listening(folder / SOCKET_NAME)
    ]
    if not found:
        raise SetupError(
            f"No dispatcher of this user is running under {runtime_parent()}. "
            "Start one with `reconciler run`, or name its socket with --control."
        )
    if len(found) > 1:
        choices = "".join(f"\n  --control {path}  {_introduction(path)}" for path in found)
        raise SetupError(f"{len(found)} dispatchers are running. Pick one:{choices}")
    return found[0]


def socket_of(pid: int) -> Path:
    """That of the dispatcher in this process, whatever TMPDIR it was given."""
    import psutil

    with contextlib.suppress(psutil.Error, OSError):
        for connection in psutil.Process(pid).net_connections("unix"):
            path = Path(str(connection.laddr))
            if path.name == SOCKET_NAME and path.parent.name.startswith(FOLDER_PREFIX):
                return path
    raise SetupError(f"Process {pid} has no control socket yet.")


def call(path: Path, command: str, *, patient: bool = False, **arguments: Any) -> Any:
    """A `patient` call waits for as long as the work takes."""
    if patient:
        call(path, "identify")  # But not for a dispatcher that is frozen.
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(None if patient else ANSWER_TIMEOUT)
            connection.connect(str(path))
            request = {"command": command, "arguments": arguments}
            connection.sendall(json.dumps(request).encode() + b"\n")
            with connection.makefile("rb") as stream:
                answer = json.loads(stream.readline())
    except (OSError, ValueError) as error:
        raise SetupError(_explain(path, error)) from None
    if not isinstance(answer, dict) or not answer.keys() & {"result", "error"}:
        raise SetupError(f"{path} is not a dispatcher's control socket. Check --control.")
    if "error" in answer:
        raise SetupError(answer["error"])
    return answer["result"]


def _is_ours(folder: Path) -> bool:
    try:
        return folder.lstat().st_uid == os.geteuid()
    except OSError:
        return False


def _introduction(path: Path) -> str:
    try:
        identity = call(path, "identify")
    except SetupError:
        return "(does not answer)"
    return f"(process {identity['pid']}, {identity['target']!r})"


def _explain(path: Path, error: Exception) -> str:
    match error:
        case FileNotFoundError():
            return f"There is no control socket at {path}. Check --control, or start the operator."
        case OSError() if os.path.exists(path) and not path.is_socket():
            return f"{path} is not a socket. Give --control the path that `reconciler run` got."
        case ConnectionRefusedError():
            return f"Nothing listens on {path}: its dispatcher has ended. Start the operator again."
        case PermissionError():
            return f"{path} belongs to another user. Run this as the user that runs the operator."
        case TimeoutError():
            return f"The dispatcher at {path} did not answer in {ANSWER_TIMEOUT} s. Is it stopped?"
        case ValueError() | ConnectionError():
            return f"The dispatcher at {path} hung up without an answer. See its log."
    return f"{path} cannot be reached: {error}. Check --control."
