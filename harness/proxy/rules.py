"""What the fault proxy can be told to do, and the record that it keeps of requests."""

import json
import re
import threading
import time
from dataclasses import dataclass, field
from http import HTTPStatus

from reconciler.testing import eventually

_COLLECTION = re.compile(r"/(api|apis/[^/]+)/[^/]+(/namespaces/[^/]+)?/[^/]+")
_WRITE_VERBS = {"POST": "create", "PUT": "update", "PATCH": "patch", "DELETE": "delete"}


@dataclass
class SeenRequest:
    method: str
    path: str
    query: dict
    headers: dict = field(repr=False)  # Names in lower case.
    body: bytes = field(repr=False)
    time: float = field(default_factory=time.monotonic)
    status: int | None = None  # None until it is answered.

    @property
    def verb(self):
        if self.method in _WRITE_VERBS:
            return _WRITE_VERBS[self.method]
        if self.query.get("watch", "").lower() in ("1", "true"):
            return "watch"
        return "list" if _COLLECTION.fullmatch(self.path) else "get"

    def json(self):
        return json.loads(self.body)

    def matches(self, verb=None, path="", *, method=None, query=None, token=None):
        """`path` is searched as a pattern. In `query`, True means present and False absent."""
        return (
            verb in (None, self.verb)
            and method in (None, self.method)
            and (token is None or self.headers.get("authorization") == f"Bearer {token}")
            and re.search(path, self.path) is not None
            and all(
                bool(self.query.get(name)) == wanted
                if isinstance(wanted, bool)
                else self.query.get(name) == wanted
                for name, wanted in (query or {}).items()
            )
        )


def status_object(code, reason=None, message="Injected by the fault proxy"):
    default_reason = "Expired" if code == 410 else HTTPStatus(code).phrase.replace(" ", "")
    return {
        "apiVersion": "v1",
        "kind": "Status",
        "metadata": {},
        "status": "Failure",
        "code": code,
        "reason": reason or default_reason,
        "message": message,
    }


def error_event(code, **status):
    return {"type": "ERROR", "object": status_object(code, **status)}


class Rule:
    """A fault for the requests that match. Each method chooses the fault, and returns the rule."""

    def __init__(self, matches, times):
        self.hits = []  # The requests that it has applied to.
        self._matches = matches
        self._times = times
        self._fault = None
        self._removed = threading.Event()

    def claim(self, request):
        """For the proxy: the fault to apply to this request, if any."""
        spent = self._removed.is_set() or len(self.hits) == self._times
        if self._fault is None or spent or not self._matches(request):
            return None
        self.hits.append(request)
        return self._fault

    def release(self):
        """End the fault: the rule matches no more, and the requests that it holds go on."""
        self._removed.set()

    def wait_for_hits(self, count=1, *, timeout=30):
        __tracebackhide__ = True

        def enough():
            assert len(self.hits) >= count, f"{len(self.hits)} of {count} requests met the rule"
            return list(self.hits)

        return eventually(enough, timeout=timeout)

    def answer(self, code, *, text=None, retry_after=None, **status):
        """Answer in the server's place: with `text`, else a Status with `reason` and `message`."""
        headers = {"Content-Type": "application/json" if text is None else "text/plain"}
        if retry_after is not None:
            headers["Retry-After"] = str(retry_after)
        body = json.dumps(status_object(code, **status)) if text is None else text
        return self._use(lambda exchange: exchange.answer(code, headers, body.encode()))

    def expire_continue(self):
        """Answer 410 to the later pages of a list."""
        matches = self._matches
        self._matches = lambda request: matches(request) and request.query.get("continue")
        return self.answer(410, message="The provided continue parameter is too old")

    def hold(self):
        """Send nothing, not even headers, and forward only after `release`."""
        return self._use(lambda exchange: self._removed.wait())

    def before(self, callback):
        """Call `callback(request)`, in the proxy's thread, and then forward."""
        return self._use(lambda exchange: callback(exchange.seen))

    def cut(self):
        """Hang up without forwarding."""
        return self._use(lambda exchange: exchange.hang_up())

    def drop_answer(self):
        """Forward, and hang up in place of the answer."""
        return self._use(lambda exchange: exchange.forward_and_hang_up())

    def stream(self, *lines):
        """Answer a watch with 200, these lines (dicts, text or bytes) and a clean end."""
        return self._use(lambda exchange: exchange.answer_with_lines(lines))

    def end_empty(self):
        return self.stream()

    def stream_error(self, code, **status):
        """Answer a watch with 200 and an ERROR event."""
        return self.stream(error_event(code, **status))

    def lag(self, seconds):
        """Delay each event of the watches that open from now on, until `release`."""
        return self._shape(lambda: 0 if self._removed.is_set() else seconds)

    def stall(self):
        """Send the headers of the watches that open from now on, but no event until `release`."""
        return self.lag(float("inf"))

    def cut_when_idle(self, seconds):
        """Hang up on the watches that open from now on, once they have been silent for so long."""
        return self._use(lambda exchange: exchange.relay_options.update(idle_limit=seconds))

    def drop_bookmarks(self):
        """As if etcd sent no progress notices."""
        return self._use(lambda exchange: exchange.relay_options.update(bookmarks=False))

    def queue(self, seconds):
        """Keep the request waiting, as a busy server does. Then the next rule applies."""
        return self._use(lambda exchange: self._removed.wait(seconds))

    def _shape(self, delay):
        return self._use(lambda exchange: exchange.delays.append(delay))

    def _use(self, fault):
        self._fault = fault
        return self
