"""The dispatcher's process: its loop, its signals, and how it ends."""

import asyncio
import contextlib
import signal
from pathlib import Path
from typing import Any

import uvloop

from reconciler.control.client import SOCKET_NAME
from reconciler.dispatcher.commands import commands_of
from reconciler.dispatcher.control_server import ControlServer
from reconciler.dispatcher.dispatcher import Dispatcher
from reconciler.dispatcher.launcher import Launcher
from reconciler.dispatcher.logs import LogWriter, log
from reconciler.dispatcher.pool.reloading import follow_source, reload_quietly
from reconciler.dispatcher.settings import METRICS_FOLDER, Provision, Settings
from reconciler.dispatcher.tasks import Tasks
from reconciler.errors import SetupError
from reconciler.process.signals import on_signal
from reconciler.process.watchdog import Watchdog


def run(
    settings: Settings,
    directory: Path,
    watchdog: Watchdog,
    launcher: Launcher,
    logs: LogWriter,
    provision: Provision | None,
) -> bool:
    return uvloop.run(_Life(settings).live(directory, watchdog, launcher, logs, provision))


class _Life:
    """Runs the dispatcher until a signal or a failure, then drains it. A second signal hurries."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._stop = asyncio.Event()
        self._stop_at_once = asyncio.Event()
        self._failure: BaseException | None = None

    async def live(
        self,
        directory: Path,
        watchdog: Watchdog,
        launcher: Launcher,
        logs: LogWriter,
        provision: Provision | None,
    ) -> bool:
        asyncio.get_running_loop().set_exception_handler(self._callback_failed)
        async with contextlib.AsyncExitStack() as endings:
            for number in (signal.SIGINT, signal.SIGTERM):
                endings.enter_context(on_signal(number, self._signalled))
            tasks = Tasks(self._failed)
            metrics = None
            if self._settings.metrics_bind_address:  # Imported only if needed, to save memory.
                from reconciler.dispatcher.observe.handler_metrics import HandlerMetrics

                metrics = HandlerMetrics(directory / METRICS_FOLDER)
            dispatcher = Dispatcher(
                self._settings, directory, watchdog, logs, tasks, provision, launcher
            )
            endings.enter_context(on_signal(signal.SIGCHLD, dispatcher.processes.reap))
            endings.enter_context(
                on_signal(signal.SIGHUP, lambda: tasks.start(reload_quietly(dispatcher.pool)))
            )
            control = ControlServer(commands_of(dispatcher), tasks)
            endings.callback(control.close)  # Last: until the end, a missing socket is a fault.
            endings.push_async_callback(dispatcher.close)
            if self._settings.metrics_bind_address or self._settings.health_probe_bind_address:
                from reconciler.dispatcher.observe.endpoints import serving

                await endings.enter_async_context(serving(dispatcher, metrics, logs))
            for path in filter(None, (directory / SOCKET_NAME, self._settings.control)):
                await control.listen(path)
            if self._settings.reload:
                tasks.start(follow_source(dispatcher.pool))
            starting = tasks.start(dispatcher.start())
            await self._stop.wait()
            starting.cancel()
            clean = await self._drain(dispatcher)
        if self._failure:
            raise self._failure
        log.info("Stopped.")
        return clean

    async def _drain(self, dispatcher: Dispatcher) -> bool:
        draining = asyncio.ensure_future(dispatcher.drain(self._settings.shutdown_timeout))
        hurry = asyncio.ensure_future(self._stop_at_once.wait())
        await asyncio.wait([draining, hurry], return_when=asyncio.FIRST_COMPLETED)
        hurry.cancel()
        return not draining.cancel() and draining.result()

    def _signalled(self) -> None:
        if self._stop.is_set():
            log.warning("Stopping at once.")
            self._stop_at_once.set()
        else:
            log.info("Stopping: runs in progress may finish. Signal again to stop at once.")
            self._stop.set()

    def _failed(self, error: BaseException) -> None:
        self._failure = self._failure or error
        self._stop.set()
        if not isinstance(error, SetupError):
            self._stop_at_once.set()  # A fault of ours: the state that a drain needs may be wrong.

    def _callback_failed(self, loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        if "handle" in context and "exception" in context:
            self._failed(context["exception"])
        else:
            log.debug("%s", context["message"])
