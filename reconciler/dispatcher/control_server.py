"""The control socket, which only its owner can open."""

import asyncio
import contextlib
import inspect
import json
import os
import socket
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from reconciler.control.client import is_listening
from reconciler.dispatcher.logs import log
from reconciler.dispatcher.tasks import Tasks
from reconciler.errors import BadRequest, SetupError

REQUEST_TIMEOUT = 5

Command = Callable[..., Any]  # May be async. Its BadRequest or SetupError is the caller's answer.


class ControlServer:
    """Answers one line of JSON on each connection, by calling the command that it names."""

    def __init__(self, commands: Mapping[str, Command], tasks: Tasks) -> None:
        self._commands = commands
        self._tasks = tasks
        self._servers: dict[Path, asyncio.Server] = {}

    async def listen(self, path: Path) -> None:
        self._servers[path] = await asyncio.start_unix_server(self._accept, sock=_bind(path))

    def close(self) -> None:
        for path, server in self._servers.items():
            server.close()
            with contextlib.suppress(OSError):
                path.unlink()

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._tasks.start(self._serve(reader, writer))

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(OSError, ValueError):
            if line := await asyncio.wait_for(reader.readline(), REQUEST_TIMEOUT):
                writer.write((await self._answer(line)).encode() + b"\n")
                await asyncio.wait_for(writer.drain(), REQUEST_TIMEOUT)

    async def _answer(self, line: bytes) -> str:
        try:
            request = json.loads(line)
            command, arguments = self._commands[request["command"]], request["arguments"]
            inspect.signature(command).bind(**arguments)
        except (ValueError, KeyError, TypeError, RecursionError):
            return _refusal("The dispatcher does not know this request. Use its own release.")
        try:
            result = command(**arguments)
            return json.dumps({"result": await result if inspect.isawaitable(result) else result})
        except (BadRequest, SetupError) as error:
            return _refusal(str(error))
        except Exception:  # A question about the operator must never end it.
            log.exception("A control request failed.")
            return _refusal("The dispatcher failed to answer. See its log.")


def _refusal(message: str) -> str:
    return json.dumps({"error": message})


def _bind(path: Path) -> socket.socket:
    listener = socket.socket(socket.AF_UNIX)
    try:
        if path.is_socket():
            if is_listening(path):
                raise SetupError(f"Another dispatcher listens on {path}. Choose another --control.")
            path.unlink()  # Left by one that was killed.
        elif os.path.lexists(path):
            raise SetupError(f"{path} exists and is not a socket. Choose another --control.")
        listener.bind(str(path))
        path.chmod(0o600)  # Before it listens, so nobody else can ever connect.
    except SetupError:
        listener.close()
        raise
    except OSError as error:
        listener.close()
        raise SetupError(
            f"No control socket can be made at {path}: {error.strerror or error}. "
            "Give --control a short path in a writable folder."
        ) from None
    return listener
