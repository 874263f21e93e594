"""Stands in for the worker and the dispatcher: it carries out a run's steps from memory."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

import msgspec
from msgspec.structs import replace

from reconciler import wire
from reconciler.declared import ALL_NAMESPACES
from reconciler.errors import NotFound, SetupError, Unreachable
from reconciler.kube.events import EventContent
from reconciler.kube.http import Response
from reconciler.kube.steps import drive
from reconciler.objects.entry import Entry
from reconciler.objects.resource import ResourceType, is_built_in, object_key, split_key
from reconciler.objects.values import Object
from reconciler.run.declarations import Declaration, Owned
from reconciler.run.effects import Call, Step, Steps
from reconciler.run.repairs import Repairs
from reconciler.run.session import Session, parser_for
from reconciler.testing.fake.kinds import FakeKinds
from reconciler.testing.fake.patches import merged
from reconciler.testing.fake.server import FakeServer
from reconciler.typed.conversion import Kind, spelling_in
from reconciler.wire.members import MemberState, Roll
from reconciler.workloads.pretending import pretended_status

T = TypeVar("T")


class RecordedEvent(NamedTuple):
    reason: str
    message: str
    warning: bool = False


class Failure(NamedTuple):
    verb: str
    resource: str
    subresource: str | None  # None stands for any.
    error: BaseException


class FakeHost:
    """The `RunHost` of a unit test. It knows no controller until one is run."""

    has_every_object = False
    may_prune: Callable[[str, wire.MayPrune], bool]

    def __init__(self, operator_name: str, state: Any, api_client: Any) -> None:
        self.operator_name = operator_name
        self.controllers: Mapping[str, Declaration] = {}
        self.state = state
        self.kinds: dict[str, ResourceType] = {}
        self.missing_kinds: set[tuple[str, Kind]] = set()
        self.member_failures: dict[str, float] = {}
        self.repairs = Repairs()
        self.failures: list[Failure] = []  # Each is for one request.
        self.known = FakeKinds()
        self.learn_kind = self.known.learn_class
        self.server = FakeServer()
        self.members: dict[str, MemberState] = {}
        self.member_servers: dict[str, FakeServer] = defaultdict(FakeServer)
        self.events: list[RecordedEvent] = []
        self.enqueued: list[tuple[str, str]] = []
        self.own_namespace = "default"
        self.namespaces: list[str] | None = None
        self._api_client = api_client

    def seed(self, manifest: Object) -> Entry:
        resource = self.known.of(manifest["apiVersion"], manifest["kind"])
        metadata = manifest["metadata"]
        if not metadata.get("name"):
            raise ValueError(f"This {resource.kind} has no name. Set metadata.name.")
        namespace = (metadata.get("namespace") or "default") if resource.namespaced else ""
        key = object_key(namespace, metadata["name"])
        if (resource.name, key) in self.server.objects:
            raise ValueError(f"{resource.kind} {key} is given twice. Leave it out of objects=.")
        return _entry(resource, self.server.seed(resource, key, manifest))

    def stored(self, resource: ResourceType, key: str) -> Entry | None:
        found = self.server.objects.get((resource.name, key))
        return _entry(resource, found) if found else None

    def pretend(self, manifest: Object, own_key: str, *, is_well: bool) -> None:
        resource, metadata = (
            self.known.of(manifest["apiVersion"], manifest["kind"]),
            manifest["metadata"],
        )
        namespace = metadata.get("namespace") or split_key(own_key)[0] or "default"
        key = object_key(namespace if resource.namespaced else "", metadata.get("name", ""))
        if not (stored := self.server.objects.get((resource.name, key))):
            raise NotFound(404, "NotFound", f"{resource.kind} {key} does not exist")
        status = pretended_status(stored, is_well=is_well)
        self.server.seed(resource, key, merged(stored, {"status": status}) if status else stored)

    def owns(self, controller: str) -> list[Owned]:
        """A handler that a test calls by itself owns every kind that the fake holds."""
        if controller in self.controllers:
            return self.controllers[controller].owned
        kinds = dict.fromkeys(map(spelling_in, self.server.objects.values()))
        servers = self.member_servers.values()
        remote = dict.fromkeys(spelling_in(obj) for one in servers for obj in one.objects.values())
        return [Owned(it, "") for it in kinds] + [Owned(it, "", "member") for it in remote]

    def report(self, message: wire.Report) -> None:
        """Reports keep a cache true, and here every read is live."""

    def record_event(self, subject: Entry, content: EventContent) -> None:
        self.events.append(RecordedEvent(content.reason, content.message, content.warning))

    def api_client(self, cluster: str) -> Any:
        if self._api_client is None:
            raise ValueError("A fake context has no cluster to reach. Pass a mock as api_client=.")
        return self._api_client

    def drive(self, session: Session, steps: Steps[T], /) -> T:
        try:
            return drive(self._perform, session, steps)
        finally:
            self.missing_kinds.clear()
            self.kinds.clear()  # A write can teach a kind that a read had to guess.

    def _server_of(self, cluster: str) -> FakeServer:
        if cluster and (problem := self.members[cluster].problem):
            raise Unreachable(cluster, problem)
        return self.member_servers[cluster] if cluster else self.server

    def _serves(self, spelling: str) -> bool:
        """A custom kind is served once the fake holds its CRD, or an object of it."""
        try:
            resource = self.known.resolve(spelling)
        except SetupError:
            return False
        held = self.server.objects
        has_crd = ("customresourcedefinitions.apiextensions.k8s.io", resource.name) in held
        return is_built_in(resource.group) or has_crd or any(it == resource.name for it, _ in held)

    def _perform(self, session: Session, step: Step) -> Response | wire.Answer:
        match step:
            case Call(verb, resource, _, subresource):
                for failure in self.failures:
                    if failure[:2] == (verb, resource.name) and failure.subresource in (
                        None,
                        subresource,
                    ):
                        self.failures.remove(failure)
                        raise failure.error
                return self._server_of(resource.cluster).send(step)
            case wire.RollCall():
                return wire.Answer(roll=Roll(dict(self.members), "home", []))
            case wire.Resolve(spelling, cluster):
                try:
                    return wire.Answer(
                        resource=replace(self.known.resolve(spelling), cluster=cluster)
                    )
                except SetupError as error:
                    return wire.Answer(error=str(error))
            case wire.Serves(spelling):
                return wire.Answer(is_true=self._serves(spelling))
            case wire.MayPrune():
                return wire.Answer(is_true=self.may_prune(session.controller, step))
            case wire.Get():
                return wire.Answer(live=[ALL_NAMESPACES])
            case wire.List(_, namespace):
                return wire.Answer(live=[namespace or ALL_NAMESPACES])
            case wire.Enqueue(controller, key):
                self.enqueued.append((controller, key))
            case wire.SetNamespaces(names):
                self.namespaces = names
        return wire.Answer()


def _entry(resource: ResourceType, obj: Object) -> Entry:
    return parser_for(resource).object(msgspec.json.encode(obj))
