"""What the runs of one worker share: its connections to the API server and to the dispatcher."""

import copy
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from typing import TYPE_CHECKING, Any

from reconciler import wire
from reconciler.api.registry import Registry
from reconciler.kube.access import Access
from reconciler.kube.events import EventRecorder
from reconciler.kube.http import Request, Response
from reconciler.kube.sync_client import SyncClient
from reconciler.objects.resource import ResourceType
from reconciler.run.declarations import Declaration, Owned
from reconciler.run.effects import Call, Step
from reconciler.run.repairs import Repairs
from reconciler.typed.conversion import Kind

from .link import Link
from .logs import current_session

if TYPE_CHECKING:
    from .members import MemberConnections

# For a worker's daemons, and for its event loop. Either may have thousands of requests to make.
MAX_CONNECTIONS = 32


class WorkerHost:
    """The `RunHost` of a worker. It also carries out the steps of blocking handlers."""

    has_every_object = True

    def __init__(self, link: Link, registry: Registry, start: wire.Start) -> None:
        self.link = link
        self.operator_name = registry.name
        self.controllers: Mapping[str, Declaration] = registry.declarations
        self._connection: AbstractContextManager[object] = nullcontext()  # `--threads` bounds it.
        self.own_namespace = start.access.namespace
        self.throttled = start.throttled
        self.state: Any = None
        self.kinds: dict[str, ResourceType] = {}
        self.missing_kinds: set[tuple[str, Kind]] = set()
        self.member_failures: dict[str, float] = {}
        self.repairs = Repairs()
        self.client = SyncClient(start.access, self._renew, link.count_request)
        self._recorder = EventRecorder(registry.name, self.send)
        self.members: MemberConnections | None = None
        if registry.spec().cluster_sets:
            from . import members

            self.members = members.MemberConnections(link)
        self.record_event = self._recorder.record
        self.report = link.post
        self._api_client: Any = None
        self._api_client_lock = threading.Lock()

    @cached_property
    def for_endless(self) -> "WorkerHost":
        """For daemons and tasks. They may be thousands, and have no end to send reports with."""
        host = copy.copy(self)
        host.report = self.link.send
        host._connection = threading.BoundedSemaphore(MAX_CONNECTIONS)
        return host

    def learn_kind(self, kind: object) -> None:
        """Nothing to learn: the dispatcher resolves kinds by discovery."""

    def owns(self, controller: str) -> list[Owned]:
        return self.controllers[controller].owned

    def close(self) -> None:
        self.throttled = False  # Nobody reads the dispatcher's answers any more.
        self._recorder.close(timeout=2)

    def api_client(self, cluster: str) -> Any:
        from reconciler.kube.api_client import make_api_client

        if cluster and self.members:
            return self.members.api_client(
                cluster, lambda access: make_api_client(lambda: access, observer=_ClientCalls())
            )
        with self._api_client_lock:
            if self._api_client is None:
                self._api_client = make_api_client(
                    lambda: self.client.access, self._renew_if_able, _ClientCalls()
                )
            return self._api_client

    def member_changed(self, name: str, problem: str) -> None:
        self.kinds.clear()
        self.missing_kinds.clear()
        self.member_failures.pop(name, None)
        if self.members:
            self.members.changed(name, problem)

    def perform(self, run: int, step: Step) -> object:
        if not isinstance(step, Call):
            return self.link.ask_and_wait(run, step)
        if step.resource.cluster:  # It has a limit of its own, and must not use up the shared one.
            return self.send(step.request, step.resource.cluster)
        with self._connection:
            return self.send(step.request)

    def send(self, request: Request, cluster: str = "") -> Response:
        if cluster:
            assert self.members is not None
            return self.members.send(cluster, request)
        if self.throttled:
            time.sleep(self.link.ask_and_wait(0, wire.Permit()).delay)
        return self.client.send(request)

    def _renew_if_able(self, rejected: Access) -> None:
        """Not for a lifespan on the main thread: it would wait for an answer that only it reads."""
        if threading.current_thread() is not threading.main_thread():
            self._renew(rejected)

    def _renew(self, rejected: Access) -> Access:
        return self.link.ask_and_wait(0, wire.RenewAccess(rejected)).access or rejected


class _ClientCalls:
    """Passes what a handler does through `ctx.api_client` to its run."""

    def call(self, method: str, url: str, body: object, send: Callable[[str], Any]) -> Any:
        session = current_session.get()
        return session.call_client(method, url, body, send) if session else send(url)

    def read(self, body: bytes) -> None:
        if session := current_session.get():
            session.secrets.note_if_secret(body)
