"""Stands in for the worker and the dispatcher of one planned run."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec

from reconciler import wire
from reconciler.admin.cluster import Server
from reconciler.admin.planning.dry_run import DryRun
from reconciler.admin.planning.lists import SharedLists
from reconciler.api.registry import Registry
from reconciler.declared import ALL_NAMESPACES
from reconciler.errors import SetupError
from reconciler.kube.events import EventContent
from reconciler.kube.http import Response
from reconciler.objects.catalog import UnknownKind
from reconciler.objects.entry import Entry
from reconciler.objects.query import matches
from reconciler.objects.resource import ResourceType, object_key
from reconciler.objects.urls import Locator
from reconciler.run.declarations import Declaration, Owned
from reconciler.run.effects import Call, Step
from reconciler.run.repairs import Repairs
from reconciler.run.session import Session, parser_for
from reconciler.typed.conversion import Kind

NO_STATE = object()


@dataclass
class PlanSetting:
    """What all runs of a plan share."""

    registry: Registry
    server: Server
    lists: SharedLists
    namespaces: list[str]  # One empty name stands for all.
    state: Any = None
    kinds: dict[str, ResourceType] = field(default_factory=dict)

    def namespaces_of(self, resource: ResourceType, pinned: str | None = None) -> list[str]:
        if not resource.namespaced:
            return [ALL_NAMESPACES]
        return [pinned] if pinned else self.namespaces


class PlanHost:
    """The `RunHost` of one run. Events and wake-ups go nowhere."""

    has_every_object = True
    session: Session
    dry_run: DryRun

    def __init__(self, setting: PlanSetting) -> None:
        self.operator_name = setting.registry.name
        self.controllers: Mapping[str, Declaration] = setting.registry.declarations
        self.own_namespace = setting.server.namespace
        self.kinds = setting.kinds
        self.missing_kinds: set[tuple[str, Kind]] = set()
        self.member_failures: dict[str, float] = {}
        self.repairs = Repairs()
        self.shared_prunes: set[tuple[str, str]] = set()  # Another controller may want these.
        self._setting = setting
        self._api_client: Any = None

    def serve(self, session: Session) -> None:
        self.session, session.is_dry_run = session, True
        self.dry_run = DryRun(self._setting.server.client.send, session.secrets)

    @property
    def state(self) -> Any:
        if self._setting.state is NO_STATE:
            raise ValueError(
                "ctx.state comes from the lifespan, which a plan does not run unasked. "
                "If it changes nothing, write @app.lifespan(plan=True)."
            )
        return self._setting.state

    def learn_kind(self, kind: object) -> None:
        """Discovery knows them all."""

    def owns(self, controller: str) -> list[Owned]:
        return self.controllers[controller].owned

    def report(self, message: wire.Report) -> None:
        """The dry run has seen every write itself."""

    def record_event(self, subject: Entry, content: EventContent) -> None:
        """A plan leaves no Event."""

    def api_client(self, cluster: str) -> Any:
        from reconciler.admin.planning.api_client import PlanningApiClient

        self._api_client = self._api_client or PlanningApiClient(self.session, self.dry_run)
        return self._api_client

    def perform(self, session: Session, step: Step) -> Response | wire.Answer:
        match step:
            case Call():
                return self.dry_run.send(step.request)
            case wire.Resolve(spelling) | wire.Serves(spelling):
                return self._resolve(spelling, may_lack=isinstance(step, wire.Serves))
            case wire.Get():
                return wire.Answer(live=[ALL_NAMESPACES])
            case wire.List():
                return wire.Answer(entries=self._list(step))
            case wire.RollCall():
                return wire.Answer(error="A plan does not reach member clusters.")
            case wire.MayPrune(resource, key):
                self.shared_prunes.add((resource, key))
        return wire.Answer(is_true=True)

    def _resolve(self, spelling: str, may_lack: bool) -> wire.Answer:
        try:
            return wire.Answer(
                resource=self._setting.server.catalog.resolve(spelling), is_true=True
            )
        except SetupError as error:
            is_no = may_lack and isinstance(error, UnknownKind)
            return wire.Answer(error=None if is_no else str(error))

    def _list(self, question: wire.List) -> list[Entry]:
        resource, setting = question.resource, self._setting
        entries: list[Entry] = []
        for namespace in setting.namespaces_of(resource, question.namespace):
            listing = setting.lists.of(resource, namespace, question.labels)
            stored = listing.by_owner.get(question.owner, []) if question.owner else listing.entries
            ours = self.dry_run.within(
                Locator(resource.group, resource.version, resource.plural, namespace)
            )
            written = {object_key(at.namespace, at.name) for at in ours}
            entries += [one for one in stored if one.key not in written]
            bodies = map(msgspec.json.encode, filter(None, ours.values()))
            planned = map(parser_for(resource).object, bodies)
            entries += [one for one in planned if matches(one, question.labels, (), question.owner)]
        entries = [one for one in entries if matches(one, "", question.where, "")]
        return sorted(entries, key=lambda entry: entry.key)
