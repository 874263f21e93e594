"""One Secret, and the cluster that it leads to: its credentials, its identity and its health."""

import asyncio
import contextlib
from collections.abc import Callable
from dataclasses import dataclass

from reconciler import wire
from reconciler.core.instructions import StartWatch
from reconciler.declared import ClusterSet
from reconciler.dispatcher import clock
from reconciler.dispatcher.clusters.lister import WatchTools
from reconciler.dispatcher.logs import log
from reconciler.dispatcher.members.connection import ConnectedCluster, identity_of
from reconciler.dispatcher.retrying import Backoff
from reconciler.dispatcher.tasks import Tasks
from reconciler.errors import ApiError, SetupError
from reconciler.kube.access import Access
from reconciler.kube.async_client import AsyncClient
from reconciler.kube.auth.member_kubeconfig import access_in_secret
from reconciler.objects.entry import Entry
from reconciler.objects.resource import split_key
from reconciler.wire.members import MemberState

# A silent member's watches look like quiet ones for minutes, so it is asked this often.
HEARTBEAT_SECONDS = 15
LONGEST_RETRY = 4
LEAST_PAUSE = 0.2
ELSEWHERE = "Another replica serves it."
MAX_PROBLEM = 500  # A member chooses the words of its refusals.


@dataclass(frozen=True)
class FleetTools:
    """What all members share."""

    watching: WatchTools
    tasks: Tasks
    broadcast: Callable[[wire.ToWorker], None]
    warn_on: Callable[[Entry, str], None]  # It records an Event on a Secret.
    claim: Callable[["MemberKeeper", str], None]  # It raises SetupError if the cluster is taken.
    orders: dict[str, dict[int, StartWatch]]  # By member, the watches that the engine wants.
    home_is_known: asyncio.Event


class MemberKeeper:
    def __init__(
        self, secret: Entry, sets: tuple[ClusterSet, ...], tools: FleetTools, *, is_late: bool
    ) -> None:
        """`is_late` if the operator has been running without it."""
        self._is_late = is_late
        self.name = split_key(secret.key)[1]
        self.secret, self.sets = secret, sets
        self.cluster: ConnectedCluster | None = None
        self.problem = "It is being connected."
        self.is_refused = False
        self.uid = ""  # That of its cluster, also while another replica serves it.
        self._identified: Access | None = None
        self._tools = tools
        self.is_changing = True  # Its Secret has yet to be tried as it is now.
        self._is_tried = False
        self._read: object = None  # The data that `_offered` came from.
        self._offered: Access | None = None  # The Secret's credentials, which may not work.
        self._told = ""
        self._nudged = asyncio.Event()
        self._publish()
        self._task = tools.tasks.start(self._keep())

    def edited(self, secret: Entry, sets: tuple[ClusterSet, ...]) -> None:
        if (secret.version, sets) != (self.secret.version, self.sets):
            self.secret, self.sets, self.is_changing = secret, sets, True
            self._publish()
            self.check_soon()
        elif self._is_needed() == self.is_elsewhere:
            self.check_soon()

    @property
    def is_elsewhere(self) -> bool:
        return self.problem == ELSEWHERE

    def check_soon(self) -> None:
        self._nudged.set()

    def give_way(self, why: str) -> None:
        self._disconnect()
        self._identified = None
        self._refuse(why)

    def close(self) -> None:
        self._task.cancel()
        self._disconnect()
        self._tools.watching.engine.roster.remove(self.name, clock.now())
        self._tools.broadcast(wire.MemberChanged(self.name, "Its Secret has gone."))
        log.info("Cluster %s has left.", self.name)

    async def _keep(self) -> None:
        await self._tools.home_is_known.wait()
        backoff = Backoff(longest=LONGEST_RETRY)
        while True:
            self._nudged.clear()
            tried = self.secret
            try:
                await self._read_secret()
                await (self._check() if self._is_needed() else self._only_identify())
            except Exception as error:  # Neither a Secret nor a member may end the operator.
                self._offered = None
                self._refuse(f"It cannot be used ({type(error).__name__}). Make it anew.")
            self.is_changing = self.secret is not tried
            is_well = (
                not self.problem and self.cluster and self.cluster.client.access == self._offered
            )
            if is_well:
                backoff.reset()
            is_hopeless = (
                self._offered is None or self.is_refused or self._identified == self._offered
            )
            pause = (
                HEARTBEAT_SECONDS
                if is_well or (is_hopeless and not (self.cluster and self.problem))
                else backoff.next_delay()
            )
            await asyncio.sleep(LEAST_PAUSE)
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._nudged.wait(), pause)

    async def _read_secret(self) -> None:
        secret = self.secret.decode()
        if (data := secret.get("data") or {}) == self._read:
            return
        self._read, self._told = data, ""
        try:
            self._offered = await asyncio.to_thread(access_in_secret, secret)
        except SetupError as error:
            self._offered = None
            self._refuse(str(error))

    def _is_needed(self) -> bool:
        return self._tools.watching.engine.roster.is_needed(self.name, self.sets)

    async def _only_identify(self) -> None:
        """One request, or two Secrets of one cluster could be served by two replicas at once."""
        if self.cluster:
            self._identified, uid = self.cluster.client.access, self.uid
            self._disconnect()
            self.uid = uid
        if (offered := self._offered) and offered != self._identified:
            try:
                async with AsyncClient(offered) as client:
                    uid = await identity_of(client)
                self._tools.claim(self, uid)
                self.uid, self._identified, self.is_refused = uid, offered, False
            except SetupError as error:
                self._refuse(str(error))
            except ApiError:
                pass  # The replica that serves it tells of that.
        if not self.is_refused:
            self._set_problem(ELSEWHERE)

    async def _check(self) -> None:
        """New credentials are used only once they have worked."""
        self._identified = None
        offered, failure = self._offered, ""
        if offered and not (self.cluster and self.cluster.client.access == offered):
            try:
                await self._connect(offered)
                return
            except SetupError as error:
                self._refuse(str(error))
            except ApiError as error:
                failure = str(error)
        if self.cluster:
            await self._check_health(self.cluster, failure)
        elif failure:
            self.is_refused = False
            self._set_problem(failure)

    async def _check_health(self, cluster: ConnectedCluster, failure: str) -> None:
        """`failure` is that of the Secret's newer credentials, if it has some."""
        try:
            uid, problem = await identity_of(cluster.client), ""
        except ApiError as error:
            uid, problem = cluster.uid, failure or str(error)
        if cluster is not self.cluster:  # It has given way meanwhile.
            return
        if uid != cluster.uid:
            self._disconnect()
            self.check_soon()
            problem = "Another cluster answers at its address."
        self._set_problem(problem)
        if failure and not problem:
            self._refuse("Its new kubeconfig does not work. Check its address and credentials.")

    async def _connect(self, access: Access) -> None:
        tools, client = self._tools, AsyncClient(access)
        try:
            uid = await identity_of(client)
            if self.cluster and self.cluster.uid == uid:
                self.cluster.client.use(access)
                self.cluster.watches.restart_all()
            else:
                cluster = ConnectedCluster(
                    self.name,
                    uid,
                    client,
                    tools.watching,
                    tools.tasks,
                    self._tell_workers,
                    self.check_soon,
                )
                if not await cluster.kinds.refresh():
                    raise ApiError(0, "NoAnswer", cluster.kinds.problem or "")
                tools.claim(self, uid)
                self._disconnect()
                self.cluster, self.uid, self.is_refused = cluster, uid, False
                log.info("Cluster %s has joined, at %s.", self.name, access.server)
                self.problem, self._is_tried = "", True
                self._publish()
                cluster.open(list(tools.orders.get(self.name, {}).values()))
        finally:
            if not (self.cluster and self.cluster.client is client):
                tools.tasks.start(client.close())
        self._set_problem("")
        self._tell_workers()

    def _disconnect(self) -> None:
        cluster, self.cluster, self.uid = self.cluster, None, ""
        if cluster:
            cluster.close()
            self._tools.broadcast(wire.MemberChanged(self.name, "It has been replaced."))

    def _refuse(self, why: str) -> None:
        if why != self._told:
            self._told = why
            sequel = " The credentials that worked stay in use." if self.cluster else ""
            log.warning("The Secret %s is refused. %s%s", self.secret.key, why, sequel)
            self._tools.warn_on(self.secret, why + sequel)
        if self.cluster is None:
            self.problem, self.is_refused, self._is_tried = (
                f"Its Secret is refused. {why}",
                True,
                True,
            )
            self._publish()
            self._tools.watching.step()

    def _set_problem(self, problem: str) -> None:
        problem = problem[:MAX_PROBLEM]
        has_flipped = bool(problem) != bool(self.problem) or self.is_elsewhere or not self._is_tried
        if problem == self.problem and self._is_tried:
            return
        self.problem, self._is_tried = problem, True
        if has_flipped and problem not in ("", ELSEWHERE):
            log.warning("Cluster %s is unreachable: %s", self.name, problem)
        elif has_flipped and self.cluster and not problem:
            log.info("Cluster %s is reachable again.", self.name)
            self.cluster.watches.restart_all()
            self.cluster.kinds.refresh_soon()
        self._publish()
        self._tell_workers()

    def _tell_workers(self) -> None:
        self._tools.broadcast(wire.MemberChanged(self.name, self.problem))
        self._tools.watching.step()

    def _publish(self) -> None:
        # No run should fail on a newcomer that has not even been tried.
        is_hidden = self.is_refused or (self._is_late and not self._is_tried)
        state = MemberState(self.name, self.secret.labels(), self.sets, self.problem, is_hidden)
        self._tools.watching.engine.roster.update(state, clock.now(), is_tried=self._is_tried)
