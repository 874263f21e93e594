"""/metrics, /healthz and /readyz."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable
from pathlib import Path

from aiohttp import web
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from reconciler.control.reports import Check
from reconciler.dispatcher.logs import LogWriter, log
from reconciler.dispatcher.observe import metrics
from reconciler.dispatcher.observe.handler_metrics import HandlerMetrics
from reconciler.dispatcher.observe.health import is_ready
from reconciler.dispatcher.observe.http_server import Handler, HttpServer
from reconciler.dispatcher.observe.status import Observer
from reconciler.dispatcher.retrying import ThrottledWarnings
from reconciler.dispatcher.settings import Address
from reconciler.text import printable

FOLD_SECONDS = 60

_PAGE_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_MARKS = {"ok": "+", "degraded": "!", "failed": "-"}


@contextlib.asynccontextmanager
async def serving(observer: Observer, directory: Path, logs: LogWriter) -> AsyncIterator[None]:
    """Enter it before any worker starts. Both options may name one address."""
    dispatcher = observer.dispatcher
    routes: dict[Address, dict[str, Handler]] = defaultdict(dict)
    options: dict[Address, str] = {}
    if address := dispatcher.settings.health_probe_bind_address:
        probes = _Probes(observer)
        routes[address] |= {"/healthz": probes.liveness, "/readyz": probes.readiness}
        options[address] = "--health-probe-bind-address"
    if address := dispatcher.settings.metrics_bind_address:
        handlers = HandlerMetrics(directory / "metrics")
        dispatcher.processes.environment |= handlers.environment
        dispatcher.tasks.start(_keep_folding(handlers))
        routes[address]["/metrics"] = _MetricsPage(observer, handlers, logs).answer
        options[address] = "--metrics-bind-address"
    with contextlib.ExitStack() as servers:
        for address, paths in routes.items():
            server = servers.enter_context(contextlib.closing(HttpServer(paths)))
            where = await server.listen(address, options[address])
            log.info("Serving %s on %s.", ", ".join(paths), where)
        yield


class _Probes:
    def __init__(self, observer: Observer) -> None:
        self._observer = observer

    async def liveness(self, request: web.BaseRequest) -> web.Response:
        """An answer is the proof: a restart would mend none of the things that can be checked."""
        checks = self._observer.checks() if "verbose" in request.query else []
        for check in checks:
            check.state = "ok" if check.state == "ok" else "degraded"
        return _verdict(request, [Check("ping", "ok"), *checks])

    async def readiness(self, request: web.BaseRequest) -> web.Response:
        return _verdict(request, self._observer.checks())


def _verdict(request: web.BaseRequest, checks: list[Check]) -> web.Response:
    passed = is_ready(checks)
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
    def __init__(self, observer: Observer, handlers: HandlerMetrics, logs: LogWriter) -> None:
        self._observer = observer
        self._handlers = handlers
        self._logs = logs
        self._process = ProcessCollector(registry=None)
        self._warnings = ThrottledWarnings()
        self._one_at_a_time = asyncio.Lock()

    async def answer(self, request: web.BaseRequest) -> web.Response:
        async with self._one_at_a_time:
            if request.transport is None:  # It gave up while it waited.
                return web.Response(status=503)
            ours = metrics.collect(self._observer, self._logs.dropped)
            page = await asyncio.to_thread(self._render, ours)
        return web.Response(body=page, headers={"Content-Type": _PAGE_TYPE})

    def _render(self, ours: list[Metric]) -> bytes:
        families = {family.name: family for family in (*ours, *self._process.collect())}
        try:
            theirs = self._handlers.collect()
        except Exception as error:  # Handlers write these files, and could write anything.
            theirs = []
            self._warnings.warn("files", f"The handlers' metrics cannot be read: {error!r}")
        for family in theirs:
            if families.setdefault(family.name, family) is not family:
                message = f"A handler's metric {family.name} is left out: that name is taken."
                self._warnings.warn(family.name, f"{message} Rename it.")
        registry = CollectorRegistry()
        registry.register(_Collected(families.values()))
        return generate_latest(registry)


class _Collected(Collector):
    def __init__(self, families: Iterable[Metric]) -> None:
        self._families = families

    def collect(self) -> Iterable[Metric]:
        return self._families


async def _keep_folding(handlers: HandlerMetrics) -> None:
    """For when nobody scrapes."""
    while True:
        await asyncio.sleep(FOLD_SECONDS)
        with contextlib.suppress(Exception):  # The next scrape reports it.
            await asyncio.to_thread(handlers.fold_ended_processes)
