"""What a worker adds to its runs only if its environment asks for it: traces, and faults."""

import os
from collections.abc import Callable

import msgspec

from reconciler import wire
from reconciler.declared import OperatorSpec
from reconciler.process.tracing import is_tracing_wanted
from reconciler.run.work.base import Execution
from reconciler.wire.process import SHAKE_VARIABLE


class Extras:
    def __init__(self, operator: str, dispatcher: int) -> None:
        self.wrappers: list[Callable[[Execution], Execution]] = []
        self.warnings: list[str] = []
        self.flush: Callable[[], None] = lambda: None
        self._dispatcher = dispatcher
        self._trial_folder = os.environ.get(SHAKE_VARIABLE)
        if is_tracing_wanted():
            self._start_tracing(operator)

    def declared(self, spec: OperatorSpec) -> OperatorSpec:
        """In a shake, another process serves the hooks, since this one is killed at times."""
        return msgspec.structs.replace(spec, hooks=(), converted=()) if self._trial_folder else spec

    def connected(self, start: wire.Start) -> None:
        if self._trial_folder:
            from .shaken import Shaken

            self.wrappers.append(Shaken(self._trial_folder, start.access, self._dispatcher).attach)

    def _start_tracing(self, operator: str) -> None:
        try:
            from .tracing.exporting import start_exporting
            from .tracing.spans import Traced

            self.flush = start_exporting(operator)
        except ImportError as error:
            is_grpc = "grpc" in (error.name or "")
            package = "opentelemetry-exporter-otlp-proto-grpc" if is_grpc else "the extra `tracing`"
            self.warnings.append(
                f"An OTLP endpoint is set, but no trace is sent: {error}. Install {package}."
            )
        except ValueError as error:
            self.warnings.append(f"No trace is sent: {error}. Mend the OTEL_ variables.")
        else:
            self.wrappers.append(Traced)
