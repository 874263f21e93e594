"""What the runs of one worker share: its connections to the API server and to the dispatcher."""

import copy
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from typing import Any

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
        self.missing_kinds: set[Kind] = set()
        self.repairs = Repairs()
        self.client = SyncClient(start.access, self._renew, link.count_request)
        self._recorder = EventRecorder(registry.name, self.send)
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

    def api_client(self) -> Any:
        with self._api_client_lock:
            if self._api_client is None:
                from reconciler.kube.api_client import make_api_client

                self._api_client = make_api_client(
                    lambda: self.client.access, self._renew_if_able, _ClientCalls()
                )
            return self._api_client

    def perform(self, run: int, step: Step) -> object:
        if isinstance(step, Call):
            with self._connection:
                return self.send(step.request)
        return self.link.ask_and_wait(run, step)

    def send(self, request: Request) -> Response:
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
