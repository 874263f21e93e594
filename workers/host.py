"""What the runs of one worker share: its connections to the API server and to the dispatcher."""

import copy
import threading
import time
from functools import cached_property
from typing import Any

from reconciler import wire
from reconciler.api.operator import Operator
from reconciler.api.run.session import Owned, Session, Step
from reconciler.kube.access import Access
from reconciler.kube.events import EventRecorder
from reconciler.kube.http import Request, Response
from reconciler.kube.sync_client import SyncClient
from reconciler.objects.resource import ResourceType
from reconciler.typed.conversion import Kind

from .link import Link
from .logs import current_session


class WorkerHost:
    has_every_object = True

    def __init__(self, link: Link, operator: Operator, start: wire.Start) -> None:
        self.link = link
        self.operator_name = operator.name
        self._owned = [one for each in operator._declarations.values() for one in each.owned]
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
        return [one for one in self._owned if one.controller == controller]

    def owned_by_others(self, controller: str) -> list[Owned]:
        return [one for one in self._owned if one.controller != controller]

    def close(self) -> None:
        self.throttled = False  # Nobody reads the dispatcher's answers any more.
        self._recorder.close(timeout=2)

    def api_client(self) -> Any:
        with self._api_client_lock:
            if self._api_client is None:
                from reconciler.kube.api_client import make_api_client

                self._api_client = make_api_client(
                    lambda: self.client.access, self._renew_if_able, _note_outside_write
                )
            return self._api_client

    def perform(self, session: Session, step: Step) -> object:
        if isinstance(step, Request):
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


def _note_outside_write(url: str) -> None:
    if session := current_session.get():
        session.check_is_no_review()
        if not session.lasts:
            session.outside_writes.add(url)
