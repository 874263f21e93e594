"""A keeper for each member's Secret, and the questions that workers ask about members."""

import asyncio
import contextlib
from collections.abc import Callable

from reconciler import wire
from reconciler.core.instructions import Merged, StartWatch, StopWatch
from reconciler.dispatcher import clock
from reconciler.dispatcher.clusters.cluster import Cluster
from reconciler.dispatcher.logs import log
from reconciler.dispatcher.members.connection import PROBE_SECONDS, ConnectedCluster, identity_of
from reconciler.dispatcher.members.member import FleetTools, MemberKeeper
from reconciler.dispatcher.retrying import Backoff, ThrottledWarnings
from reconciler.dispatcher.tasks import Tasks
from reconciler.errors import ApiError, SetupError, Unreachable
from reconciler.kube.events import EventContent
from reconciler.log_once import LogOnce
from reconciler.objects.catalog import UnknownKind
from reconciler.objects.entry import Entry
from reconciler.objects.paths import path
from reconciler.objects.resource import split_key

MOST_MEMBERS = 1000

_CREATED = path("metadata.creationTimestamp")


class MemberFleet:
    def __init__(
        self,
        home: Cluster,
        tasks: Tasks,
        broadcast: Callable[[wire.ToWorker], None],
        record_event: Callable[[Entry, EventContent], None],
    ) -> None:
        self.members: dict[str, MemberKeeper] = {}
        self._home, self._home_uid = home, ""
        self._roster = home.tools.engine.roster
        self._record_event = record_event
        self._tools = FleetTools(
            home.tools, tasks, broadcast, self._warn_on, self._claim, {}, asyncio.Event()
        )
        self._watched: dict[int, str] = {}  # The member of each watch.
        self._refusals = LogOnce()
        self._has_listed = False
        tasks.start(self._identify_home())

    def follow_secrets(self) -> None:
        if (secrets := self._roster.secrets()) is None:
            return
        for name, member in list(self.members.items()):
            if member.secret.key not in secrets:
                del self.members[name]
                member.close()
                for other in (one for one in self.members.values() if one.is_refused):
                    other.check_soon()  # It may have been refused as that one's double.
        for key, (secret, sets) in sorted(secrets.items()):
            known = self.members.get(name := split_key(key)[1])
            if known and known.secret.key == key:
                known.edited(secret, sets)
            elif not known and len(self.members) < MOST_MEMBERS:
                self.members[name] = MemberKeeper(
                    secret, sets, self._tools, is_late=self._has_listed
                )
            elif self._refusals.is_due(secret.uid):
                why = (
                    f"{known.secret.key} has its name. Rename one."
                    if known
                    else f"There are {MOST_MEMBERS:,} members already. Run a second installation."
                )
                log.warning("The Secret %s is refused. %s", key, why)
                self._warn_on(secret, why)
        self._has_listed = True
        self._roster.is_complete(clock.now())

    def takes(self, instruction: StartWatch | StopWatch | Merged) -> bool:
        """Carry it out if it is for a member. One that is not connected gets its watches later."""
        watch, orders = instruction.watch, self._tools.orders
        if isinstance(instruction, StartWatch) and (name := instruction.scope.resource.cluster):
            self._watched[watch] = name
            orders.setdefault(name, {})[watch] = instruction
        if not (name := self._watched.get(watch, "")):
            return False
        if isinstance(instruction, StopWatch):
            del self._watched[watch], orders[name][watch]
            if not orders[name]:
                del orders[name]
        cluster = self.members[name].cluster if name in self.members else None
        if cluster and (isinstance(instruction, StartWatch) or watch in cluster.watches.informers):
            cluster.watches.carry_out(instruction)
        return True

    def reachable(self) -> list[ConnectedCluster]:
        return [one.cluster for one in self.members.values() if one.cluster and not one.problem]

    def changing(self) -> list[str]:
        return [
            f"cluster {one.name} is being connected"
            for one in self.members.values()
            if one.is_changing
        ]

    def cluster_of(self, name: str) -> ConnectedCluster:
        """Raises Unreachable."""
        member = self.members.get(name)
        if member and member.cluster and not member.problem:
            return member.cluster
        raise Unreachable(name, member.problem if member else "Its Secret has gone.")

    def access_of(self, question: wire.MemberAccess) -> wire.Answer:
        if question.is_doubted and question.name in self.members:
            self.members[question.name].check_soon()
        try:
            return wire.Answer(access=self.cluster_of(question.name).client.access)
        except Unreachable as error:
            return wire.Answer(error=error.args[1])

    async def resolve(self, question: wire.Resolve | wire.Serves) -> wire.Answer:
        """A member that is down still has the kinds that it had."""
        member, kind = self.members.get(question.cluster), question.kind
        known = member.cluster.kinds.catalog if member and member.cluster else None
        try:
            if known and known.has_name(kind):
                with contextlib.suppress(SetupError):
                    return wire.Answer(resource=known.resolve(kind), is_true=True)
            cluster = self.cluster_of(question.cluster)
            # Once is enough: from then on its discovery is repeated, and a change wakes the key.
            was_searched, cluster.is_searched = cluster.is_searched, True
            if not was_searched:
                cluster.kinds.refresh_soon()
                await asyncio.wait_for(cluster.kinds.refresh(), PROBE_SECONDS)
            return wire.Answer(resource=cluster.kinds.catalog.resolve(kind), is_true=True)
        except (Unreachable, TimeoutError) as error:
            problem = error.args[1] if isinstance(error, Unreachable) else "It is slow."
            return wire.Answer(error=problem, unavailable=True)
        except SetupError as error:
            is_no = isinstance(question, wire.Serves) and isinstance(error, UnknownKind)
            return wire.Answer(error=None if is_no else f"In cluster {question.cluster}: {error}")

    async def catch_up(self) -> None:
        """A member that is slow is not waited for."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(PROBE_SECONDS):
                await asyncio.gather(*(one.watches.catch_up() for one in self.reachable()))

    async def close(self) -> None:
        for member in self.members.values():
            if member.cluster:
                await member.cluster.client.close()

    def _claim(self, claimant: MemberKeeper, uid: str) -> None:
        """Of two Secrets for one cluster, the older wins, on every replica alike."""
        if uid == self._home_uid:
            raise SetupError("It names the operator's own cluster. Use ctx.home, and delete it.")
        for other in self.members.values():
            if other is not claimant and other.uid == uid:
                if _age(other) < _age(claimant):
                    raise SetupError(_double_of(other))
                other.give_way(_double_of(claimant))

    def _warn_on(self, secret: Entry, why: str) -> None:
        self._record_event(secret, EventContent("members", "KubeconfigRefused", why, warning=True))

    async def _identify_home(self) -> None:
        backoff, warnings = Backoff(), ThrottledWarnings()
        while not self._home_uid:
            try:
                self._home_uid = await identity_of(self._home.client)
            except ApiError as error:
                warnings.warn("home", f"No member can join until we know our own cluster: {error}")
                await asyncio.sleep(backoff.next_delay())
        self._roster.set_home(self._home_uid)
        self._tools.home_is_known.set()


def _age(member: MemberKeeper) -> tuple[object, ...]:
    return *member.secret.values(_CREATED), member.name


def _double_of(member: MemberKeeper) -> str:
    return f"It names the same cluster as the Secret {member.secret.key}. Delete one of the two."
