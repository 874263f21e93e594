"""The dispatcher's way to one cluster: its login, its kinds and its watches."""

from collections.abc import Callable
from dataclasses import dataclass

from reconciler.core.engine import Engine
from reconciler.dispatcher.clusters.kinds import ServedKinds
from reconciler.dispatcher.clusters.lister import WatchTools
from reconciler.dispatcher.clusters.login import ClusterLogin
from reconciler.dispatcher.clusters.staggering import Staggering
from reconciler.dispatcher.clusters.watches import Watches
from reconciler.dispatcher.retrying import ThrottledWarnings
from reconciler.dispatcher.tasks import Tasks
from reconciler.dispatcher.turns import Turns


@dataclass(eq=False)
class Cluster:
    """All that belongs to one API server. Only the engine and the loop's helpers are shared."""

    login: ClusterLogin
    _engine: Engine
    _tasks: Tasks
    _turns: Turns
    _step: Callable[[], None]
    _kinds_changed: Callable[[], None]
    operator: str

    def __post_init__(self) -> None:
        self.client = self.login.new_client()
        self.kinds = ServedKinds(self.client, self._rebind)
        self._warnings = ThrottledWarnings()
        tools = self.tools = WatchTools(
            self._engine,
            self.client,
            Staggering(self._turns),
            ThrottledWarnings(),
            self._step,
            self.kinds.refresh_soon,
            self.operator,
        )
        self.watches = Watches(tools, self._tasks)

    async def discover(self) -> None:
        """Wait until the server has said which kinds it has, and follow them from then on."""
        await self.kinds.load()
        self._tasks.start(self.kinds.keep_current(self._report_missing_kinds))

    def bind_kinds(self) -> None:
        if self._engine.bind_kinds(self.kinds.usable):
            self.kinds.refresh_soon()
        self._report_missing_kinds()

    def block_kinds(self, reasons: dict[str, str]) -> None:
        if reasons != self.kinds.blocked:
            self.kinds.blocked = reasons
            self._rebind()

    def _rebind(self) -> None:
        self.bind_kinds()
        self._kinds_changed()
        self._step()

    def _report_missing_kinds(self) -> bool:
        """Returns whether discovery must keep looking."""
        overview = self._engine.overview()
        for spelling, reason in overview.missing_kinds.items():
            self._warnings.warn(spelling, f"{reason} Waiting for it.")
        return bool(overview.missing_kinds or overview.unwatched_kinds)
