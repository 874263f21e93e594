"""Everything that a run does to the world, and the one place that all of it passes.

An operation hands each effect to `Effects.perform`. An effect that needs I/O is yielded from there
to whoever drives the run, who sends back its result. So the blocking context, the async one and
the fake share every line of logic, and so does an `Interceptor`.
"""

from collections.abc import Callable, Generator
from typing import Any, Literal, TypeVar

import msgspec

from reconciler.kube.events import EventContent
from reconciler.kube.http import Request
from reconciler.objects.entry import Entry
from reconciler.objects.resource import ResourceType, split_key
from reconciler.run.host import RunHost
from reconciler.wire import Question, Unchanged

T = TypeVar("T")
Verb = Literal["get", "list", "create", "apply", "patch", "delete"]

_METHODS = {"get": "GET", "list": "GET", "create": "POST", "delete": "DELETE"}


class Call(msgspec.Struct, gc=False):
    """A request to the API server. Its result is a `Response`."""

    verb: Verb
    resource: ResourceType
    key: str  # Its name is empty for a list, and for an object whose name the server will choose.
    subresource: str
    request: Request

    @classmethod
    def of(
        cls, verb: Verb, resource: ResourceType, key: str, subresource: str = "", **options: Any
    ) -> "Call":
        """The options are those of `Request`."""
        namespace, name = split_key(key)
        path = resource.path(namespace, "" if verb == "create" else name, subresource)
        request = Request(_METHODS.get(verb, "PATCH"), path, **options)
        return cls(verb, resource, key, subresource, request)


class Immediate(msgspec.Struct):
    """An effect that is over at once, and so is never yielded. Its interceptors must not wait."""

    def carry_out(self, host: RunHost) -> Any:
        raise NotImplementedError


class SkippedApply(Immediate):
    """An apply that is not sent, since it would change nothing."""

    resource: ResourceType
    key: str
    news: Unchanged | None = None  # The dispatcher is told, unless it knew already.

    def carry_out(self, host: RunHost) -> None:
        if self.news:
            host.report(self.news)


class NewEvent(Immediate):
    """A Kubernetes Event, which is written in the background."""

    subject: Entry
    content: EventContent

    def carry_out(self, host: RunHost) -> None:
        host.record_event(self.subject, self.content)


class ClientCall(Immediate):
    """A call of `ctx.api_client`, which does its own I/O in the caller's thread."""

    method: str
    url: str
    body: object
    send: Callable[[str], Any]  # It takes the URL, and returns the client's response.

    def carry_out(self, host: RunHost) -> Any:
        return self.send(self.url)


Step = Call | Question  # The result of a question, such as a cached read, is an `Answer`.
Effect = Step | Immediate
Steps = Generator[Step, Any, T]


class Effects:
    """The innermost link of a run's chain. Most runs have no other."""

    def __init__(self, host: RunHost) -> None:
        self.host = host

    def perform(self, effect: Effect) -> Steps[Any]:
        if isinstance(effect, Immediate):
            return effect.carry_out(self.host)
        return (yield effect)

    def around(self, operation: Steps[T], *, may_change_own: bool) -> Steps[T]:
        """Each call of a context passes here as a whole."""
        return operation


class Interceptor(Effects):
    """A link that may watch, change, answer or refuse what it would otherwise pass inwards."""

    def __init__(self, inner: Effects) -> None:
        self.host, self.inner = inner.host, inner

    def perform(self, effect: Effect) -> Steps[Any]:
        return self.inner.perform(effect)

    def around(self, operation: Steps[T], *, may_change_own: bool) -> Steps[T]:
        return self.inner.around(operation, may_change_own=may_change_own)


def at_once(steps: Steps[Any]) -> Any:
    """The result of an immediate effect, for a caller that has nobody to yield to."""
    try:
        step = next(steps)
    except StopIteration as end:
        return end.value
    raise AssertionError(f"An immediate effect waited for {step!r}.")
