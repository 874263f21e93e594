"""Getting spans to the collector, without a Secret's value and without holding anything up."""

import logging
import os
import threading
import time
from collections.abc import Callable
from importlib import import_module
from typing import Any

from opentelemetry import trace
from opentelemetry.sdk.resources import SERVICE_NAME, Resource
from opentelemetry.sdk.trace import Event, ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from reconciler.kube.redact import SecretValues
from reconciler.log_once import LogOnce

from ..logs import current_session

FLUSH_SECONDS = 2  # At a stop. A collector that takes longer loses the last spans.
REPEAT_COMPLAINT_AFTER = 600


def start_exporting(operator: str) -> Callable[[], None]:
    """Returns the call that sends the last spans. Raises ImportError without the packages."""
    if not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
        return lambda: None  # The operator has set up a provider of its own, and we use that.
    get = os.environ.get
    protocol = get("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL") or get("OTEL_EXPORTER_OTLP_PROTOCOL")
    transport = "grpc" if protocol == "grpc" else "http"
    exporter = import_module(f"opentelemetry.exporter.otlp.proto.{transport}.trace_exporter")
    resource = Resource.create()
    if str(resource.attributes.get(SERVICE_NAME)).startswith("unknown_service"):
        resource = resource.merge(Resource({SERVICE_NAME: operator}))
    provider = TracerProvider(resource=resource, shutdown_on_exit=False)
    provider.add_span_processor(_MaskingProcessor(exporter.OTLPSpanExporter()))
    trace.set_tracer_provider(provider)
    for handler in logging.getLogger().handlers:
        handler.addFilter(_FewComplaints())

    def flush() -> None:
        thread = threading.Thread(target=provider.shutdown, daemon=True)
        thread.start()
        thread.join(FLUSH_SECONDS)

    return flush


class _MaskingProcessor(BatchSpanProcessor):
    """A span ends in the thread of its run, which knows the Secrets that the run has met."""

    def on_end(self, span: ReadableSpan) -> None:
        session = current_session.get()
        known = [session.secrets] if session else SecretValues.of_all_runs()
        super().on_end(_masked(span, known) if any(one.has_any for one in known) else span)


def _masked(span: ReadableSpan, known: list[SecretValues]) -> ReadableSpan:
    def hide(value: Any) -> Any:
        if isinstance(value, tuple | list):
            return tuple(map(hide, value))
        if isinstance(value, bytes):
            text = value.decode(errors="replace")
            return value if hide(text) == text else hide(text)
        if isinstance(value, str):
            for secrets in known:
                value = secrets.masked(value)
        elif hasattr(value, "items"):
            return {name: hide(item) for name, item in value.items()}
        return value

    return ReadableSpan(
        name=hide(span.name),
        context=span.context,
        parent=span.parent,
        resource=span.resource,
        attributes=hide(span.attributes),
        events=[Event(hide(it.name), hide(it.attributes), it.timestamp) for it in span.events],
        links=[trace.Link(it.context, hide(it.attributes)) for it in span.links],
        kind=span.kind,
        status=trace.Status(span.status.status_code, hide(span.status.description)),
        start_time=span.start_time,
        end_time=span.end_time,
        instrumentation_scope=span.instrumentation_scope,
    )


class _FewComplaints(logging.Filter):
    """While a collector is down, the SDK complains of each attempt and of each dropped span."""

    def __init__(self) -> None:
        super().__init__()
        self._logged = LogOnce(every=REPEAT_COMPLAINT_AFTER)

    def filter(self, record: logging.LogRecord) -> bool:
        if not record.name.startswith("opentelemetry"):
            return True
        return self._logged.is_due((record.pathname, record.lineno), time.monotonic())
