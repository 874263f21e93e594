"""Sends Kubernetes Events from a thread of its own: deduplicated, rate-limited, best effort."""

import datetime
import logging
import re
import secrets
import socket
import threading
import time
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec

from reconciler.errors import ApiError
from reconciler.kube.http import Request, Response
from reconciler.kube.patches import MERGE_PATCH
from reconciler.log_once import LogOnce
from reconciler.objects.entry import Entry
from reconciler.objects.resource import ResourceType, split_key

EVENTS = ResourceType("events.k8s.io", "v1", "events", "Event", namespaced=True)

MAX_REMEMBERED = 4096
WRITE_INTERVAL = 0.05
REPEAT_INTERVALS = (2, 300)  # The pause between updates of an Event's count doubles, 2 s to 300.
BURST, REFILL_SECONDS = 25, 300  # New Events of one type for one object, as in client-go.

log = logging.getLogger("reconciler")


class EventContent(NamedTuple):
    """What a Kubernetes Event says."""

    controller: str
    reason: str
    message: str
    warning: bool
    cluster: str = ""  # That of its subject.


class _Type(msgspec.Struct, rename="camel"):
    api_version: str
    kind: str


@dataclass(slots=True, eq=False)
class _Series:
    regarding: dict[str, str]
    content: EventContent
    name: str
    first_at: str
    last_at: str = ""
    count: int = 0
    created: bool = False
    due: float = 0
    interval: float = REPEAT_INTERVALS[0]


class EventRecorder:
    def __init__(self, operator_name: str, send: Callable[[Request, str], Response]) -> None:
        """`send` also takes the name of the cluster."""
        self._operator_name = operator_name
        self._send = send
        # `_changed` guards these three.
        self._series: OrderedDict[tuple[str, EventContent], _Series] = OrderedDict()
        # A token bucket for each object and Event type, kept as the time when it is full again.
        self._full_at: OrderedDict[tuple[str, bool], float] = OrderedDict()
        self._unsent: dict[_Series, None] = {}
        self._changed = threading.Condition()
        self._thread: threading.Thread | None = None
        self._closing = False

    def record(self, subject: Entry, content: EventContent) -> None:
        with self._changed:
            series = self._series.pop((subject.uid, content), None)
            if series is None:
                if len(self._unsent) >= MAX_REMEMBERED or not self._admit(subject, content):
                    return
                series = _new_series(subject, content)
            self._series[subject.uid, content] = series
            if len(self._series) > MAX_REMEMBERED:
                self._series.popitem(last=False)
            series.count, series.last_at = series.count + 1, _timestamp()
            if series not in self._unsent:
                self._unsent[series] = None
                self._changed.notify()
            if self._thread is None:
                self._thread = threading.Thread(target=self._work, name="events", daemon=True)
                self._thread.start()

    def close(self, timeout: float) -> None:
        with self._changed:
            self._closing = True
            self._changed.notify()
        if self._thread:
            self._thread.join(timeout)

    def _admit(self, subject: Entry, content: EventContent) -> bool:
        now, budget = time.monotonic(), (subject.uid, content.warning)
        full_at = max(self._full_at.pop(budget, now), now)
        admitted = full_at - now <= (BURST - 1) * REFILL_SECONDS
        self._full_at[budget] = full_at + REFILL_SECONDS * admitted
        if len(self._full_at) > MAX_REMEMBERED:
            self._full_at.popitem(last=False)
        return admitted

    def _work(self) -> None:
        warnings = LogOnce()
        while series := self._next():
            try:
                self._write(series)
            except (ApiError, ValueError) as error:
                level = logging.WARNING if warnings.is_due("failure") else logging.DEBUG
                log.log(level, "An Event could not be recorded: %s", error)
            if not self._closing:
                time.sleep(WRITE_INTERVAL)

    def _next(self) -> _Series | None:
        with self._changed:
            while True:
                now = time.monotonic()
                series = min(self._unsent, key=lambda one: one.due, default=None)
                if self._closing or (series and series.due <= now):
                    break
                self._changed.wait(series.due - now if series else None)
            if series:
                del self._unsent[series]
                series.due = now + series.interval
                series.interval = min(2 * series.interval, REPEAT_INTERVALS[1])
            return series

    def _write(self, series: _Series) -> None:
        namespace = series.regarding.get("namespace", "default")
        repeats = {"count": series.count, "lastObservedTime": series.last_at}
        body: dict[str, Any] = {"series": repeats} if series.count > 1 else {}
        if series.created:
            url = EVENTS.path(namespace, series.name)
            request = Request("PATCH", url, {}, msgspec.json.encode(body), MERGE_PATCH, timeout=10)
            response = self._send(request, series.content.cluster)
            if response.status != 404:  # Else it has expired, and is made anew.
                response.raise_for_status(request)
                return
        body |= {
            "metadata": {"name": series.name},
            "regarding": series.regarding,
            "eventTime": series.first_at,
            "type": "Warning" if series.content.warning else "Normal",
            "reason": series.content.reason,
            "note": series.content.message,
            "action": series.content.controller[:32],
            "reportingController": self._operator_name[:63].rstrip(".-"),
            "reportingInstance": socket.gethostname()[:128],
        }
        request = Request("POST", EVENTS.path(namespace), {}, msgspec.json.encode(body), timeout=10)
        response = self._send(request, series.content.cluster)
        series.created = response.ok or response.status == 409
        if not series.created:
            response.raise_for_status(request)


def _new_series(subject: Entry, content: EventContent) -> _Series:
    namespace, name = split_key(subject.key)
    type_ = msgspec.json.decode(subject.json(), type=_Type)
    regarding = {"apiVersion": type_.api_version, "kind": type_.kind, "name": name}
    regarding |= {"uid": subject.uid} | ({"namespace": namespace} if namespace else {})
    stem = re.sub("[^a-z0-9]+", "-", name.lower())[:63].strip("-") or "event"
    return _Series(regarding, content, f"{stem}.{secrets.token_hex(8)}", _timestamp())


def _timestamp() -> str:
    return datetime.datetime.now(datetime.UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
