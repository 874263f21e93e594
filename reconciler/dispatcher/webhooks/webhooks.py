"""The operator's webhooks as a whole: the port, the review workers and the registrations."""

import asyncio
import contextlib
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from reconciler import wire
from reconciler.control.reports import Check
from reconciler.core.scheduling.stats import Histogram
from reconciler.declared import OperatorSpec
from reconciler.dispatcher import clock
from reconciler.dispatcher.clusters.cluster import Cluster
from reconciler.dispatcher.logs import log
from reconciler.dispatcher.settings import Settings
from reconciler.dispatcher.tasks import Tasks
from reconciler.dispatcher.webhooks import certificates
from reconciler.dispatcher.webhooks.listener import Listener
from reconciler.dispatcher.webhooks.registrar import SETTLE_SECONDS, Registrar
from reconciler.dispatcher.webhooks.reviewers import Reviewers
from reconciler.errors import SetupError
from reconciler.registration.configurations import Registration

LINGER_SECONDS = 5  # After a stop begins, for the Service to drop this Pod.
UNREGISTER_SECONDS = 3

_EXCUSES = {
    500: b"The hook failed. The operator's log says why.\n",
    503: b"Too many reviews are waiting.\n",
    504: b"The hook did not answer in time.\n",
}


@dataclass
class HookStats:
    running: int = 0
    statuses: Counter[int] = field(default_factory=Counter)
    outcomes: Counter[str] = field(default_factory=Counter)
    took: Histogram = field(default_factory=Histogram)


class Webhooks:
    """Starts and stops the three parts in an order in which no review fails, and counts reviews."""

    def __init__(
        self,
        settings: Settings,
        operator: OperatorSpec,
        cluster: Cluster,
        tasks: Tasks,
        private_folder: Path,
        start_reviewers: Callable[[], Reviewers],
    ) -> None:
        """Raises SetupError, and has then started nothing."""
        if folder := settings.webhook_cert_dir:
            certificates.tls_context(certificates.files_in(folder), private_folder)
        self.stats: dict[str, HookStats] = {}  # By path.
        self._timeouts: dict[str, int] = {}
        self._settings = settings
        self._stopped_at: float | None = None
        self._listener = listener = Listener(
            settings.webhook_bind_address, self._timeouts.__contains__, self._answer
        )
        url = settings.webhook_url and re.sub(
            r":0(?=/|$)", f":{listener.port}", settings.webhook_url
        )
        registration = Registration(
            operator,
            cluster.client.access.namespace,
            url,
            namespace_selector=settings.namespace_selector or "",
        )
        self.registrar = Registrar(
            registration, cluster, folder, private_folder, listener.serve_with
        )
        self.reviewers = start_reviewers()
        self._operator = operator.name
        self._registering = tasks.start(self.registrar.keep())
        self._listening = tasks.start(listener.run())
        tasks.start(self._announce())

    async def register(self, operator: OperatorSpec) -> None:
        """Before the operator's kinds are bound, which must wait for their conversions."""
        if operator.name != self._operator:
            raise SetupError("The operator's name also names its webhooks. Restart to change it.")
        if self._timeouts:
            self.reviewers.reload()
        # A path that was dropped may be called until its registration has gone.
        self._timeouts |= dict.fromkeys(operator.webhook_paths, 30)
        self._timeouts |= {hook.path: hook.timeout for hook in operator.hooks}
        self.stats = {path: self.stats.get(path, HookStats()) for path in operator.webhook_paths}
        settings, registrar = self._settings, self.registrar
        fixed = () if settings.namespace_selector else settings.namespaces or operator.namespaces
        await registrar.declare(operator, fixed or ())

    def check(self) -> Check:
        """Once it has passed, a worker's crash does not fail it: reviews wait for the next one."""
        reviewers, problem = self.reviewers, self.registrar.problem
        boot_error = next(iter(reviewers.boot_errors.values()), None)
        if self._stopped_at is not None:
            return Check("webhooks", "failed", "it is stopping")
        if not self.registrar.expires_at:
            return Check("webhooks", "failed", problem or "they have no certificate yet")
        if boot_error:
            works = any(not one.is_silent for one in reviewers.seats.values())
            why = f"a review worker cannot start: {boot_error}"
            return Check("webhooks", "degraded" if works else "failed", why)
        if not reviewers.seats:
            return Check("webhooks", "failed", "the review workers are starting")
        return Check("webhooks", "degraded", problem) if problem else Check("webhooks", "ok")

    async def settled(self) -> None:
        """Returns once the latest code answers, or is known not to start."""
        while not self.reviewers.are_current:
            await asyncio.sleep(0.02)

    def begin_to_stop(self) -> None:
        self._stopped_at = clock.now()
        self._listener.is_closing = True

    async def linger(self) -> None:
        """After the runs have ended, whose writes pass through the hooks too."""
        assert self._stopped_at is not None
        self._registering.cancel()
        if self._settings.webhook_url:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self.registrar.unregister(), UNREGISTER_SECONDS)
            await asyncio.sleep(SETTLE_SECONDS)
        elif self.reviewers.seats:
            seconds = min(LINGER_SECONDS, self._settings.shutdown_timeout)
            await asyncio.sleep(self._stopped_at + seconds - clock.now())
        deadline = self._stopped_at + self._settings.shutdown_timeout
        while any(one.running for one in self.stats.values()) and clock.now() < deadline:
            await asyncio.sleep(0.01)

    async def close(self) -> None:
        self._registering.cancel()
        self._listening.cancel()
        await self.reviewers.close(0)

    async def _announce(self) -> None:
        while self.check().state != "ok":
            await asyncio.sleep(0.02 if self.check().state == "failed" else 0.5)
        where = self.registrar.registration.url or f"port {self._listener.port}"
        log.info("Webhooks are ready, on %s: %s.", where, ", ".join(self.stats))

    async def _answer(self, path: str, body: bytes, patience: float) -> tuple[int, bytes]:
        stats, began = self.stats.get(path) or HookStats(), clock.now()
        answer = wire.Reviewed(0, 504)  # If the caller hangs up.
        stats.running += 1
        try:
            answer = await self.reviewers.review(path, body, min(patience, self._timeouts[path]))
        finally:
            stats.running -= 1
            stats.statuses[answer.status] += 1
            stats.outcomes[answer.outcome] += 1
            stats.took.observe(clock.now() - began)
        return answer.status, answer.body or _EXCUSES[answer.status]
