"""An API server in memory, for virtual time, and a client for it that can be given faults.

It has one namespace, and only as much of the API as Leases, lists and watches use.
"""

import asyncio
import contextlib
import json
import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from reconciler.kube.access import Access
from reconciler.kube.async_client import STREAM_HEADERS_TIMEOUT, Overdue
from reconciler.kube.http import NoAnswer, Response, error_from

NAMESPACE = "ns"
LATENCY = 0.01
NEVER = math.inf


def answer(status, body=b"{}", retry_after=None):
    return Response(status, body if isinstance(body, bytes) else _encode(body), retry_after)


def _encode(value):
    return json.dumps(value).encode()


class MemoryServer:
    def __init__(self):
        self.widget_verbs = ["get", "list", "watch"]  # What discovery says of them.
        self.objects = defaultdict(dict)  # By plural, then name. Each is replaced, never edited.
        self.events = []  # Event n, as (plural, type, object), made version n + 1.
        self.changed = asyncio.Event()

    def put(self, plural, obj):
        """Create or replace, whatever the version."""
        name = obj["metadata"]["name"]
        event = "MODIFIED" if name in self.objects[plural] else "ADDED"
        self.objects[plural][name] = self._record(plural, event, obj)
        return self.objects[plural][name]

    def delete(self, plural, name):
        return self._record(plural, "DELETED", self.objects[plural].pop(name))

    def _record(self, plural, event, obj):
        metadata = {"namespace": NAMESPACE, "uid": obj["metadata"]["name"], **obj["metadata"]}
        obj = obj | {"metadata": metadata | {"resourceVersion": str(len(self.events) + 1)}}
        self.events.append((plural, event, obj))
        self.changed.set()
        self.changed = asyncio.Event()
        return obj

    def respond(self, sent):
        if sent.verb == "discover":
            return answer(200, self._discovery(sent.plural))
        stored = self.objects[sent.plural].get(sent.name)
        if sent.verb == "list":
            return answer(200, self._list(sent))
        if sent.verb == "create":
            return answer(409) if stored else answer(201, self.put(sent.plural, sent.body))
        if stored is None:
            return answer(404)
        if sent.verb == "get":
            return answer(200, stored)
        conditions = sent.body["metadata" if sent.verb == "update" else "preconditions"]
        if conditions.get("resourceVersion") not in (None, stored["metadata"]["resourceVersion"]):
            return answer(409)
        if sent.verb == "update":
            return answer(200, self.put(sent.plural, sent.body))
        return answer(200, self.delete(sent.plural, sent.name))

    def _list(self, sent):
        label, _, value = sent.query.get("labelSelector", "").partition("=")
        items = [
            obj
            for obj in self.objects[sent.plural].values()
            if not label or obj["metadata"].get("labels", {}).get(label) == value
        ]
        return {"metadata": {"resourceVersion": str(len(self.events))}, "items": items}

    def _discovery(self, root):
        widgets = {"resource": "widgets", "responseKind": {"kind": "Widget"}, "scope": "Namespaced"}
        version = {"version": "v1", "resources": [widgets | {"verbs": self.widget_verbs}]}
        groups = [{"metadata": {"name": "example.com"}, "versions": [version]}]
        return {"kind": "APIGroupDiscoveryList", "items": groups if root == "apis" else []}


@dataclass
class Sent:
    time: float
    verb: str  # As in RBAC, or "discover".
    plural: str
    name: str
    query: dict[str, str]
    body: dict | None
    status: int | None = None  # Until it is answered.


@dataclass
class Fault:
    """What happens to the requests that match, in the order of these fields."""

    matches: Callable[[Sent], bool]
    times: float
    delay: float = 0  # Before it reaches the server. NEVER makes it hang.
    before: Callable[[], object] = lambda: None
    answer: Response | None = None  # In the server's place.
    lose_answer: bool = False
    # Only for watches:
    stall: bool = False  # It stays open and says nothing.
    end_after: float = NEVER
    cut_when_idle: float = NEVER

    def end(self):
        self.times = 0


class MemoryClient:
    """Has the calls and the deadlines of `AsyncClient`, but never retries."""

    def __init__(self, server):
        self.access = Access(server="http://127.0.0.1:1", namespace=NAMESPACE)
        self._server = server
        self._sent = []
        self._faults = []

    def on(self, *verbs, when=lambda sent: True, times=math.inf, **effects):
        """Give requests a `Fault`. Of those that match one, the oldest applies."""
        fault = Fault(lambda sent: sent.verb in verbs and when(sent), times, **effects)
        self._faults.append(fault)
        return fault

    def requests(self, *verbs):
        return [sent for sent in self._sent if not verbs or sent.verb in verbs]

    async def send(self, request, retry=True):
        sent, fault = await self._deliver(request, request.timeout)
        response = fault.answer or self._server.respond(sent)
        if fault.lose_answer:
            raise NoAnswer("The connection failed")
        sent.status = response.status
        return response

    @contextlib.asynccontextmanager
    async def stream(self, request):
        sent, fault = await self._deliver(request, STREAM_HEADERS_TIMEOUT)
        sent.status = fault.answer.status if fault.answer else 200
        if fault.answer:
            raise error_from(request, fault.answer)
        async with contextlib.aclosing(self._chunks(sent, fault, request.timeout)) as chunks:
            yield chunks

    async def _deliver(self, request, timeout):
        self._sent.append(sent := _describe(request))
        matching = (one for one in self._faults if one.times > 0 and one.matches(sent))
        fault = next(matching, Fault(lambda sent: True, 1))
        fault.times -= 1
        await asyncio.sleep(min(LATENCY + fault.delay, timeout))
        if LATENCY + fault.delay > timeout:
            raise NoAnswer("The request timed out")
        fault.before()
        return sent, fault

    async def _chunks(self, sent, fault, timeout):
        """There are no bookmarks, as on a server whose cache is turned off."""
        seconds = min(int(sent.query["timeoutSeconds"]), fault.end_after)
        if fault.stall or seconds > timeout:
            await asyncio.sleep(timeout)
            raise Overdue("The request timed out")
        version, ends_at = int(sent.query["resourceVersion"]), _now() + seconds
        while (left := ends_at - _now()) > 0:
            if version < len(self._server.events):
                plural, event, obj = self._server.events[version]
                version += 1
                if plural == sent.plural:
                    yield _encode({"type": event, "object": obj}) + b"\n"
                continue
            try:
                async with asyncio.timeout(min(left, fault.cut_when_idle)):
                    await self._server.changed.wait()
            except TimeoutError:
                if fault.cut_when_idle < left:
                    raise NoAnswer("The connection failed") from None


def _describe(request):
    body = json.loads(request.body) if request.body else None
    _, in_namespace, rest = request.path.partition(f"/namespaces/{NAMESPACE}/")
    if not in_namespace:
        return Sent(_now(), "discover", request.path.strip("/"), "", request.query, body)
    plural, _, name = rest.partition("/")
    read = "get" if name else "watch" if "watch" in request.query else "list"
    verb = {"GET": read, "POST": "create", "PUT": "update", "DELETE": "delete"}[request.method]
    name = body["metadata"]["name"] if verb == "create" else name
    return Sent(_now(), verb, plural, name, request.query, body)


def _now():
    return asyncio.get_running_loop().time()
