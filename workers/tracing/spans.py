"""A span for each run and review, and a child of it for each request."""

import time
from typing import Any

from opentelemetry import context, trace
from opentelemetry.trace import Span, SpanKind, StatusCode

from reconciler import wire
from reconciler.objects.resource import object_key
from reconciler.objects.urls import locator_of
from reconciler.run.effects import Call, ClientCall, Effect, Interceptor, Steps
from reconciler.run.session import Session
from reconciler.run.work.base import Calls, Execution, RunLater
from reconciler.version import VERSION

_FAILURES = ("error", "permanent", "timeout", "failed")

_tracer = trace.get_tracer("reconciler", VERSION)


class Traced(Execution):
    """Stands in for an execution. Its span is current wherever the handler runs."""

    def __init__(self, inner: Execution) -> None:
        super().__init__(inner.run, inner.session, inner.function)
        self._inner = inner
        self._span: Span = trace.INVALID_SPAN
        self._given_at = time.monotonic()

    @property
    def is_interrupted(self) -> bool:
        return self._inner.is_interrupted

    @is_interrupted.setter
    def is_interrupted(self, value: bool) -> None:
        self._inner.is_interrupted = value

    def prepare(self, run_later: RunLater) -> Steps[Calls]:
        run, session = self.run, self.session
        name = f"{type(run.work).__name__.lower()} {session.controller}"
        span = self._span = _tracer.start_span(name, context.Context())
        span.set_attribute("reconciler.controller", session.controller)
        span.set_attribute("reconciler.attempt", run.attempt)
        if run.woken:
            waited = run.woken[1] + time.monotonic() - self._given_at
            span.set_attribute("reconciler.trigger", run.woken[0])
            span.set_attribute("reconciler.wait_seconds", waited)
        context.attach(trace.set_span_in_context(span))  # The context ends with the run.
        session.trace_id = trace.format_trace_id(span.get_span_context().trace_id)
        if span.is_recording():
            session.effects = _TracingRequests(session, span)
        return (yield from self._inner.prepare(run_later))

    def conclude(self, results: list[Any], error: BaseException | None) -> Steps[wire.Ended]:
        ended, span = (yield from self._inner.conclude(results, error)), self._span
        span.set_attribute("reconciler.key", self.session.queue_key)
        span.set_attribute("reconciler.outcome", ended.outcome)
        message = ended.error if isinstance(ended, wire.Done) else type(error).__name__
        if ended.outcome in _FAILURES:
            span.set_status(StatusCode.ERROR, message)
        elif ended.outcome in ("waiting", "conflict"):
            span.set_attribute("reconciler.message", message)
        span.end()
        return ended


class _TracingRequests(Interceptor):
    """It records no body and no query, since either may hold a Secret's value."""

    def __init__(self, session: Session, run_span: Span) -> None:
        super().__init__(session.effects)
        self._run_span = run_span

    def perform(self, effect: Effect) -> Steps[Any]:
        if isinstance(effect, Call):
            return self._traced(effect, effect.verb, effect.request.method, effect.request.path)
        if isinstance(effect, ClientCall):
            return self._traced(effect, effect.method.lower(), effect.method, effect.url)
        return self.inner.perform(effect)

    def _traced(self, effect: Effect, verb: str, method: str, url: str) -> Steps[Any]:
        current = trace.get_current_span()  # A thread that the handler started has none.
        parent = trace.set_span_in_context(current if current.is_recording() else self._run_span)
        attributes = {"http.request.method": method}
        if at := locator_of(url):
            verb = f"{verb} {at.resource}/{at.subresource.partition('/')[0]}".rstrip("/")
            attributes["reconciler.object"] = object_key(at.namespace, at.name)
        span = _tracer.start_span(verb, parent, SpanKind.CLIENT, attributes)
        try:
            response = yield from self.inner.perform(effect)
            span.set_attribute("http.response.status_code", response.status)
            if response.status >= 400 and response.status not in (404, 409):  # Those are routine.
                span.set_status(StatusCode.ERROR)
            return response
        except BaseException as error:
            span.set_status(StatusCode.ERROR, type(error).__name__)
            raise
        finally:
            span.end()
