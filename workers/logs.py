"""A worker's log records go to the dispatcher, which alone writes lines."""

import contextlib
import logging
import os
from contextvars import ContextVar

import msgspec

from reconciler.kube.redact import SecretValues
from reconciler.run.session import Session
from reconciler.run.tracebacks import user_traceback
from reconciler.wire import LogRecord

MAX_TEXT = 64 * 1024

current_session: ContextVar[Session | None] = ContextVar("session", default=None)


class _PipeHandler(logging.Handler):
    def __init__(self, descriptor: int) -> None:
        super().__init__()
        os.set_inheritable(descriptor, False)
        self._pipe = os.fdopen(descriptor, "wb")

    def emit(self, record: logging.LogRecord) -> None:
        try:
            message = record.getMessage()
        except Exception:
            message = f"{record.msg} (its arguments do not fit this format)"
        session = current_session.get()
        fields = getattr(record, "run_fields", None) or (session.all_log_fields if session else {})
        error = record.exc_info[1] if record.exc_info else None
        trace = user_traceback(error) if error else record.stack_info or ""
        # A thread that a handler started may not know its run, and then it could be any.
        ours = getattr(record, "run_secrets", None) or (session and session.secrets)
        for secrets in [ours] if ours else SecretValues.of_all_runs():
            message, trace = secrets.masked(message), secrets.masked(trace)
        line = LogRecord(
            record.created, record.levelno, record.name, _fit(message), fields, _fit(trace)
        )
        with contextlib.suppress(OSError):  # The dispatcher is gone, and we are about to be.
            self._pipe.write(msgspec.json.encode(line) + b"\n")
            self._pipe.flush()


def send_logs_to(descriptor: int, level: int) -> None:
    logging.basicConfig(level=level, handlers=[_PipeHandler(descriptor)])
    logging.captureWarnings(True)
    # At their debug level these print whole requests, with tokens and Secrets.
    for name in ("kubernetes", "urllib3", "aiohttp", "asyncio", "requests_oauthlib"):
        logging.getLogger(name).setLevel(max(level, logging.INFO))


def _fit(text: str) -> str:
    if len(text) > MAX_TEXT:
        text = f"{text[: MAX_TEXT // 2]} [...] {text[-MAX_TEXT // 2 :]}"
    return text.encode(errors="backslashreplace").decode()
