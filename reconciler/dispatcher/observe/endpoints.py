"""/metrics, /healthz and /readyz."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable

from aiohttp import web
from prometheus_client import ProcessCollector
from prometheus_client.core import Metric

from reconciler.control.reports import Check
from reconciler.dispatcher.dispatcher import Dispatcher
from reconciler.dispatcher.logs import LogWriter, log
from reconciler.dispatcher.observe import health, metrics
from reconciler.dispatcher.observe.handler_metrics import HandlerMetrics
from reconciler.dispatcher.observe.http_server import Handler, listening
from reconciler.dispatcher.observe.metric_files import HandlerPage, render
from reconciler.dispatcher.retrying import ThrottledWarnings
from reconciler.dispatcher.settings import Address
from reconciler.text import printable

FOLD_SECONDS = 60

_PAGE_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_MARKS = {"ok": "+", "degraded": "!", "failed": "-"}


@contextlib.asynccontextmanager
async def serving(
    dispatcher: Dispatcher, handlers: HandlerMetrics | None, logs: LogWriter
) -> AsyncIterator[None]:
    """Both options may name one address."""
    pages: dict[Address, dict[str, Handler]] = defaultdict(dict)
    options: dict[Address, str] = {}
    if address := dispatcher.settings.health_probe_bind_address:
        probes = _Probes(dispatcher)
        pages[address] |= {"/healthz": probes.liveness, "/readyz": probes.readiness}
        pages[address]["/readyz/webhooks"] = probes.webhooks
        options[address] = "--health-probe-bind-address"
    if handlers and (address := dispatcher.settings.metrics_bind_address):
        dispatcher.tasks.start(_keep_folding(handlers))
        pages[address]["/metrics"] = _MetricsPage(dispatcher, handlers, logs).answer
        options[address] = "--metrics-bind-address"
    async with contextlib.AsyncExitStack() as servers:
        for address, paths in pages.items():
            where = await servers.enter_async_context(listening(paths, address, options[address]))
            log.info(
                "Serving %s on %s.", ", ".join(it for it in paths if it.count("/") == 1), where
            )
        yield


class _Probes:
    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher

    async def liveness(self, request: web.BaseRequest) -> web.Response:
        """An answer is the proof: a restart would mend none of the things that can be checked."""
        checks = health.checks(self._dispatcher) if "verbose" in request.query else []
        for check in checks:
            check.state = "ok" if check.state == "ok" else "degraded"
        return _verdict(request, [Check("ping", "ok"), *checks])

    async def readiness(self, request: web.BaseRequest) -> web.Response:
        return _verdict(request, health.checks(self._dispatcher))

    async def webhooks(self, request: web.BaseRequest) -> web.Response:
        return _verdict(request, [health.webhooks(self._dispatcher)])


def _verdict(request: web.BaseRequest, checks: list[Check]) -> web.Response:
    passed = health.is_ready(checks)
    if passed and "verbose" not in request.query:
        return web.Response(text="ok")
    lines = [
        f"[{_MARKS[check.state]}]{check.name} {check.state}"
        + (f": {printable(check.detail)}" if check.detail else "")
        for check in checks
    ]
    lines.append(f"{request.path.strip('/')} check {'passed' if passed else 'failed'}\n")
    return web.Response(status=200 if passed else 503, text="\n".join(lines))


class _MetricsPage:
    def __init__(self, dispatcher: Dispatcher, handlers: HandlerMetrics, logs: LogWriter) -> None:
        self._dispatcher = dispatcher
        self._handlers = handlers
        self._logs = logs
        self._process = ProcessCollector(registry=None)
        self._warnings = ThrottledWarnings()
        self._one_at_a_time = asyncio.Lock()

    async def answer(self, request: web.BaseRequest) -> web.Response:
        async with self._one_at_a_time:
            if request.transport is None:  # It gave up while it waited.
                return web.Response(status=503)
            ours = metrics.collect(self._dispatcher, self._logs.dropped)
            page = await asyncio.to_thread(self._render, ours)
        return web.Response(body=page, headers={"Content-Type": _PAGE_TYPE})

    def _render(self, ours: Iterable[Metric]) -> bytes:
        families = {family.name: family for family in (*ours, *self._process.collect())}
        try:
            theirs = self._handlers.read_page(taken=families.keys())
        except Exception as error:  # Handlers write these files, and could write anything.
            theirs = HandlerPage()
            self._warnings.warn("files", f"The handlers' metrics cannot be read: {error!r}")
        for name in theirs.left_out:
            message = f"A handler's metric {name} is left out: that name is taken. Rename it."
            self._warnings.warn(name, message)
        return render(families.values()) + theirs.text


async def _keep_folding(handlers: HandlerMetrics) -> None:
    """For when nobody scrapes."""
    while True:
        await asyncio.sleep(FOLD_SECONDS)
        with contextlib.suppress(Exception):  # The next scrape reports it.
            await asyncio.to_thread(handlers.fold_ended_processes)
