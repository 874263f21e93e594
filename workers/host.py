"""What the runs of one worker share: its connections to the API server and to the dispatcher."""

import copy
import json
import threading
import time
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from reconciler import wire
from reconciler.api.operator import Operator
from reconciler.api.run.session import Handles, Owned, Session, Step
from reconciler.kube.access import Access
from reconciler.kube.events import EventRecorder
from reconciler.kube.http import Request, Response
from reconciler.kube.sync_client import SyncClient
from reconciler.objects.resource import ResourceType
from reconciler.typed.conversion import Kind

from .link import Link
from .logs import current_session

# For a worker's daemons, and for its event loop. Either may have thousands of requests to make.
MAX_CONNECTIONS = 32


class WorkerHost:
    has_every_object = True

    def __init__(self, link: Link, operator: Operator, start: wire.Start) -> None:
        self.link = link
        self.operator_name = operator.name
        self._declarations = operator._declarations
        self.controllers: Mapping[str, Handles] = {
            name: Handles(one.kind, one.spec.primary.labels if one.spec.primary else "")
            for name, one in self._declarations.items()
        }
        self._connections = threading.BoundedSemaphore(MAX_CONNECTIONS)
        self.own_namespace = start.access.namespace
        self.throttled = start.throttled
        self.state: Any = None
        self.kinds: dict[str, ResourceType] = {}
        self.missing_kinds: set[Kind] = set()
        self.client = SyncClient(start.access, self._renew, link.count_request)
        self._recorder = EventRecorder(operator.name, self.send)
        self.record_event = self._recorder.record
        self.report = link.post
        self._api_client: Any = None
        self._api_client_lock = threading.Lock()

    @cached_property
    def for_lasting(self) -> "WorkerHost":
        """For runs that have no end for their reports to leave with. It shares all else."""
        host = copy.copy(self)
        host.report = self.link.send
        return host

    def learn_kind(self, kind: object) -> None:
        """Nothing to learn: the dispatcher resolves kinds by discovery."""

    def owns(self, controller: str) -> list[Owned]:
        return self._declarations[controller].owned

    def close(self) -> None:
        self.throttled = False  # Nobody reads the dispatcher's answers any more.
        self._recorder.close(timeout=2)

    def api_client(self) -> Any:
        with self._api_client_lock:
            if self._api_client is None:
                from reconciler.kube.api_client import make_api_client

                self._api_client = make_api_client(
                    lambda: self.client.access, self._renew_if_able, _OutsideCalls()
                )
            return self._api_client

    def perform(self, session: Session, step: Step) -> object:
        if isinstance(step, Request):
            if not session.lasts:  # `--threads` bounds these.
                return self.send(step)
            with self._connections:
                return self.send(step)
        return self.link.ask_and_wait(session.run, step)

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


class _OutsideCalls:
    """Tells the current run what its handler does through `ctx.api_client`."""

    def sending(self, method: str, url: str, body: object) -> None:
        if session := current_session.get():
            if method != "GET":
                session.check_is_no_review()
            if body and "/secrets" in url:
                session.secrets.note(json.dumps(body, default=str).encode())
            if not session.lasts:
                (session.outside_reads if method == "GET" else session.outside_writes).add(url)

    def answered(self, method: str, status: int) -> None:
        # This client raises for an object that is absent, or that exists already.
        is_routine = status in {"GET": (404,), "DELETE": (404,), "POST": (409,)}.get(method, ())
        if (session := current_session.get()) and not (0 < status < 400 or is_routine):
            session.unfinished = "one of its calls of ctx.api_client failed"

    def read(self, body: bytes) -> None:
        if session := current_session.get():
            session.secrets.note_if_secret(body)
