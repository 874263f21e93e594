"""/metrics, /healthz and /readyz."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

from prometheus_client import ProcessCollector
from prometheus_client.core import Metric

from reconciler.control.reports import Check
from reconciler.dispatcher.dispatcher import Dispatcher
from reconciler.dispatcher.http_server import (
    HttpReply,
    HttpRequest,
    HttpServer,
    cannot_listen,
    spelled,
)
from reconciler.dispatcher.logs import LogWriter, log
from reconciler.dispatcher.observe import health, metrics
from reconciler.dispatcher.observe.handler_metrics import HandlerMetrics
from reconciler.dispatcher.observe.metric_files import HandlerPage, render
from reconciler.dispatcher.retrying import ThrottledWarnings
from reconciler.dispatcher.settings import Address
from reconciler.text import printable

FOLD_SECONDS = 60
MAX_CONNECTIONS = 128  # Each is a file descriptor that a watch may need.

Handler = Callable[[HttpRequest], Awaitable[HttpReply]]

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
    with contextlib.ExitStack() as endings:
        for (host, port), paths in pages.items():
            server, loop = PageServer(paths), asyncio.get_running_loop()
            try:
                listening = await loop.create_server(server.new_connection, host or None, port)
            except (OSError, UnicodeError) as error:
                raise cannot_listen((host, port), options[host, port], error) from None
            endings.callback(server.hang_up)
            endings.callback(listening.close)
            where = spelled((host, listening.sockets[0].getsockname()[1]))
            shown = ", ".join(path for path in paths if path.count("/") == 1)
            log.info("Serving %s on %s.", shown, where)
        yield


class PageServer(HttpServer):
    """Every answer ends its connection, so the oldest one is the likeliest never to finish."""

    def __init__(self, pages: dict[str, Handler]) -> None:
        super().__init__(MAX_CONNECTIONS)
        self._pages = pages

    def refusal(self, request: HttpRequest) -> HttpReply | None:
        request.body.clear()  # No page reads one.
        if request.path not in self._pages:
            return HttpReply(404, f"Try {' or '.join(self._pages)}.\n".encode())
        if request.method not in ("GET", "HEAD"):
            return HttpReply(405, headers=("Allow: GET, HEAD",))
        return None

    async def answer(self, request: HttpRequest) -> HttpReply:
        return await self._pages[request.path](request)


class _Probes:
    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher

    async def liveness(self, request: HttpRequest) -> HttpReply:
        """An answer is the proof: a restart would mend none of the things that can be checked."""
        checks = health.checks(self._dispatcher) if "verbose" in request.query else []
        for check in checks:
            check.state = "ok" if check.state == "ok" else "degraded"
        return _verdict(request, [Check("ping", "ok"), *checks])

    async def readiness(self, request: HttpRequest) -> HttpReply:
        return _verdict(request, health.checks(self._dispatcher))

    async def webhooks(self, request: HttpRequest) -> HttpReply:
        return _verdict(request, [health.webhooks(self._dispatcher)])


def _verdict(request: HttpRequest, checks: list[Check]) -> HttpReply:
    passed = health.is_ready(checks)
    if passed and "verbose" not in request.query:
        return HttpReply(200, b"ok")
    lines = [
        f"[{_MARKS[check.state]}]{check.name} {check.state}"
        + (f": {printable(check.detail)}" if check.detail else "")
        for check in checks
    ]
    lines.append(f"{request.path.strip('/')} check {'passed' if passed else 'failed'}\n")
    return HttpReply(200 if passed else 503, "\n".join(lines).encode())


class _MetricsPage:
    def __init__(self, dispatcher: Dispatcher, handlers: HandlerMetrics, logs: LogWriter) -> None:
        self._dispatcher = dispatcher
        self._handlers = handlers
        self._logs = logs
        self._process = ProcessCollector(registry=None)
        self._warnings = ThrottledWarnings()
        self._one_at_a_time = asyncio.Lock()
        # A client that hangs up frees the lock, while its page is still being rendered.
        self._thread = ThreadPoolExecutor(1)

    async def answer(self, request: HttpRequest) -> HttpReply:
        async with self._one_at_a_time:
            ours = metrics.collect(self._dispatcher, self._logs.dropped)
            page = await asyncio.get_running_loop().run_in_executor(
                self._thread, self._render, ours
            )
        return HttpReply(200, page, _PAGE_TYPE)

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
