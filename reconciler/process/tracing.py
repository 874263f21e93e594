"""Whether the standard OpenTelemetry variables ask for traces. It imports nothing of theirs."""

import os


def is_tracing_wanted() -> bool:
    get = os.environ.get
    has_endpoint = get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") or get("OTEL_EXPORTER_OTLP_ENDPOINT")
    exporters = (get("OTEL_TRACES_EXPORTER") or "otlp").lower()
    is_off = get("OTEL_SDK_DISABLED", "").strip().lower() == "true" or "otlp" not in exporters
    return bool(has_endpoint) and not is_off
