"""What the fault proxy can be told to do, and the record that it keeps of requests."""

import json
import re
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Any, Protocol, Self, TypedDict

from reconciler.testing import eventually

_COLLECTION = re.compile(r"/(api|apis/[^/]+)/[^/]+(/namespaces/[^/]+)?/[^/]+")
_WRITE_VERBS = {"POST": "create", "PUT": "update", "PATCH": "patch", "DELETE": "delete"}

Line = dict[str, Any] | str | bytes  # Of a watch's stream.


class Criteria(TypedDict, total=False):
    """What `SeenRequest.matches` can ask for, besides the verb and the path."""

    query: Mapping[str, str | bool]
    token: str


@dataclass
class SeenRequest:
    method: str
    path: str
    query: dict[str, str]
    headers: dict[str, str] = field(repr=False)  # Names in lower case.
    body: bytes = field(repr=False)
    time: float = field(default_factory=time.monotonic)
    status: int | None = None  # None until it is answered.

    @property
    def verb(self) -> str:
        if self.method in _WRITE_VERBS:
            return _WRITE_VERBS[self.method]
        if self.query.get("watch", "").lower() in ("1", "true"):
            return "watch"
        return "list" if _COLLECTION.fullmatch(self.path) else "get"

    def json(self) -> Any:
        return json.loads(self.body)

    def matches(
        self,
        verb: str | None = None,
        path: str = "",
        *,
        query: Mapping[str, str | bool] | None = None,
        token: str | None = None,
    ) -> bool:
        """`path` is searched as a pattern. In `query`, True means present and False absent."""
        return (
            verb in (None, self.verb)
            and (token is None or self.headers.get("authorization") == f"Bearer {token}")
            and re.search(path, self.path) is not None
            and all(
                bool(self.query.get(name)) == wanted
                if isinstance(wanted, bool)
                else self.query.get(name) == wanted
                for name, wanted in (query or {}).items()
            )
        )


class Exchange(Protocol):
    """The request in hand, as a fault acts on it."""

    seen: SeenRequest
    delays: list[Callable[[], float]]  # Seconds by which a watch is to lag, which add up.

    def answer(self, status: int, headers: Mapping[str, str], body: bytes) -> None: ...
    def answer_with_lines(self, lines: Iterable[Line]) -> None: ...
    def hang_up(self) -> None: ...
    def forward_and_hang_up(self) -> None: ...
    def forward(self, then: Callable[[], object]) -> None: ...


Effect = Callable[[Exchange], object]


def status_object(code: int, message: str = "Injected by the fault proxy") -> dict[str, Any]:
    return {
        "apiVersion": "v1",
        "kind": "Status",
        "metadata": {},
        "status": "Failure",
        "code": code,
        "reason": "Expired" if code == 410 else HTTPStatus(code).phrase.replace(" ", ""),
        "message": message,
    }


def error_event(code: int, **status: str) -> dict[str, Any]:
    return {"type": "ERROR", "object": status_object(code, **status)}


class FaultRule:
    """A fault for the requests that match. Each method chooses the fault, and returns the rule."""

    def __init__(self, matches: Callable[[SeenRequest], bool], times: int | None) -> None:
        self.hits: list[SeenRequest] = []  # The requests that it has applied to.
        self._matches = matches
        self._times = times
        self._fault: Effect | None = None
        self._removed = threading.Event()

    def claim(self, request: SeenRequest) -> Effect | None:
        """For the proxy: the fault to apply to this request, if any."""
        spent = self._removed.is_set() or len(self.hits) == self._times
        if self._fault is None or spent or not self._matches(request):
            return None
        self.hits.append(request)
        return self._fault

    def release(self) -> None:
        """End the fault: the rule matches no more, and the requests that it holds go on."""
        self._removed.set()

    def wait_for_hits(self, count: int = 1, *, timeout: float = 30) -> list[SeenRequest]:
        __tracebackhide__ = True

        def enough() -> list[SeenRequest]:
            assert len(self.hits) >= count, f"{len(self.hits)} of {count} requests met the rule"
            return list(self.hits)

        return eventually(enough, timeout=timeout)

    def answer(
        self,
        code: int,
        *,
        text: str | None = None,
        retry_after: float | str | None = None,
        **status: str,
    ) -> Self:
        """Answer in the server's place: with `text`, else a Status with `message`."""
        headers = {"Content-Type": "application/json" if text is None else "text/plain"}
        if retry_after is not None:
            headers["Retry-After"] = str(retry_after)
        body = json.dumps(status_object(code, **status)) if text is None else text
        return self._use(lambda exchange: exchange.answer(code, headers, body.encode()))

    def expire_continue(self) -> Self:
        """Answer 410 to the later pages of a list."""
        matches = self._matches
        self._matches = lambda request: matches(request) and bool(request.query.get("continue"))
        return self.answer(410, message="The provided continue parameter is too old")

    def hold(self) -> Self:
        """Send nothing, not even headers, and forward only after `release`."""
        return self._use(lambda exchange: self._removed.wait())

    def before(self, callback: Callable[[SeenRequest], object]) -> Self:
        """Call `callback(request)`, in the proxy's thread, and then forward."""
        return self._use(lambda exchange: callback(exchange.seen))

    def hold_answer(self) -> Self:
        """Forward at once, and pass the answer on only after `release`."""
        return self._use(lambda exchange: exchange.forward(then=self._removed.wait))

    def cut(self) -> Self:
        """Hang up without forwarding."""
        return self._use(lambda exchange: exchange.hang_up())

    def drop_answer(self) -> Self:
        """Forward, and hang up in place of the answer."""
        return self._use(lambda exchange: exchange.forward_and_hang_up())

    def stream_error(self, code: int, **status: str) -> Self:
        """Answer a watch with 200 and an ERROR event."""
        return self._use(lambda exchange: exchange.answer_with_lines([error_event(code, **status)]))

    def lag(self, seconds: float) -> Self:
        """Delay each event of the watches that open from now on, until `release`."""

        def delay() -> float:
            return 0 if self._removed.is_set() else seconds

        return self._use(lambda exchange: exchange.delays.append(delay))

    def stall(self) -> Self:
        """Send the headers of the watches that open from now on, but no event until `release`."""
        return self.lag(float("inf"))

    def _use(self, fault: Effect) -> Self:
        self._fault = fault
        return self
