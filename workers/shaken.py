"""A worker in a trial of `shake`: it notes each write, and injects the fault at one of them."""

import inspect
import os
import signal
import threading
import traceback
from collections import Counter
from pathlib import Path
from typing import Any, NoReturn
from urllib.parse import urlsplit

import msgspec

from reconciler.errors import SetupError
from reconciler.kube.access import Access
from reconciler.kube.apply_body import as_json
from reconciler.kube.http import NoAnswer, Response
from reconciler.objects.urls import Locator, locator_of
from reconciler.run.effects import Call, ClientCall, Effect, Interceptor, Steps
from reconciler.run.tracebacks import is_library, is_plumbing
from reconciler.run.work.base import Execution
from reconciler.wire import trials
from reconciler.wire.process import SHAKE_VARIABLE
from reconciler.wire.trials import JournalLine, Orders, WriteId

_MESSAGE = "shake has injected this failure"
_FAILURE = {"kind": "Status", "status": "Failure", "reason": "InternalError", "message": _MESSAGE}
_VERBS = {"POST": "create", "PUT": "update"}


class Shaken:
    """What the runs of the worker share."""

    def __init__(self, folder: str, access: Access, dispatcher: int) -> None:
        self._folder, self._dispatcher = Path(folder), dispatcher
        self.orders = _orders_in(self._folder, access)
        self._stored: Counter[WriteId] = Counter()
        self._has_fired = False
        self._lock = threading.Lock()
        for line in trials.read_journal(self._folder):  # Those of the process before this one.
            self._count(line)

    def attach(self, execution: Execution) -> Execution:
        execution.session.effects = _Faulting(execution, self)
        return execution

    def step(self) -> int:
        return int((self._folder / trials.STEP).read_text())

    def note(self, line: JournalLine, faults: tuple[str, ...]) -> bool:
        """True if one of these faults fires now. Only then is an unsent write noted."""
        orders = self.orders
        with self._lock:
            write = orders.names.id_of(line, orders.namespace)
            is_due = write._replace(nth=self._stored[write] + 1) == orders.write
            line.has_fault = is_due and orders.fault in faults and not self._has_fired
            if line.has_fault or line.is_stored:
                self._count(line)
                with (self._folder / trials.JOURNAL).open("ab") as journal:
                    journal.write(msgspec.json.encode(line) + b"\n")
            if line.has_fault and orders.fault in ("crash-before", "crash-after"):
                self._crash()
        return line.has_fault

    def _count(self, line: JournalLine) -> None:
        self._stored[self.orders.names.id_of(line, self.orders.namespace)] += line.is_stored
        self._has_fired |= line.has_fault

    def _crash(self) -> NoReturn:
        """The dispatcher goes too, since its cache would remember what the run had written."""
        os.kill(self._dispatcher, signal.SIGKILL)
        os._exit(1)


class _Faulting(Interceptor):
    def __init__(self, execution: Execution, shaken: Shaken) -> None:
        super().__init__(execution.session.effects)
        self._handler, self._shaken = execution.function, shaken

    def perform(self, effect: Effect) -> Steps[Any]:
        if not isinstance(effect, Call | ClientCall) or not (write := _write_in(effect)):
            return (yield from self.inner.perform(effect))
        shaken, origin = self._shaken, _origin(self._handler)
        line = JournalLine(shaken.step(), *write, origin, is_stored=False)
        if shaken.note(line, ("crash-before", "error")):
            return _refusal(effect)
        response = yield from self.inner.perform(effect)
        if response.status >= 300:
            return response
        body = response.body if isinstance(effect, Call) else response.read()
        line.is_stored, line.is_new = True, response.status == 201 and not line.at.subresource
        if line.is_new:
            line.at = line.at._replace(name=_name_in(body))
        if shaken.note(line, ("crash-after", "lost-answer")):
            raise _lost_answer(effect)
        return response


def _orders_in(folder: Path, access: Access) -> Orders:
    try:
        orders = msgspec.json.decode((folder / trials.ORDERS).read_bytes(), type=Orders)
        if orders.server == access.server and urlsplit(access.server).hostname == "127.0.0.1":
            return orders
    except (OSError, ValueError):
        pass
    raise SetupError(f"Only shake sets {SHAKE_VARIABLE}, for its own control plane. Unset it.")


def _write_in(effect: Call | ClientCall) -> tuple[str, Locator] | None:
    if isinstance(effect, Call):
        request = effect.request
        method, url, verb, body = request.method, request.target, str(effect.verb), request.body
    else:
        method, url, body = (
            effect.method,
            effect.url,
            msgspec.json.encode(effect.body, enc_hook=str),
        )
        verb = _VERBS.get(method, method.lower())
    if method == "GET" or "dryRun=All" in url or not (at := locator_of(url)):
        return None
    return verb, at._replace(name=at.name or _name_in(body or b"{}"))


def _name_in(body: bytes) -> str:
    match msgspec.json.decode(as_json(body)):
        case {"metadata": {"name": str(name)}} if name:
            return name
        case {"metadata": {"generateName": str(prefix)}}:
            return f"{prefix}*"
    return ""


def _origin(handler: Any) -> str:
    """The user's frames, innermost first. The runtime writes a status when none is left."""
    frames = (it for it in reversed(traceback.extract_stack()))
    users = [it for it in frames if not (is_plumbing(it.filename) or is_library(it.filename))]
    if not users:
        code = getattr(inspect.unwrap(handler), "__code__", None)
        place = f" at {os.path.relpath(code.co_filename)}:{code.co_firstlineno}" if code else ""
        return f"the runtime, for the handler{place}"
    shown = users if len(users) <= 2 else [users[0], users[-1]]
    places = [f"{os.path.relpath(it.filename)}:{it.lineno}" for it in shown]
    return f"{', from '.join(places)}: {users[0].line}"


def _refusal(effect: Call | ClientCall) -> Response:
    if isinstance(effect, Call):
        return Response(500, msgspec.json.encode(_FAILURE))
    from kubernetes.client.exceptions import ServiceException

    raise ServiceException(status=500, reason=_MESSAGE)


def _lost_answer(effect: Call | ClientCall) -> Exception:
    if isinstance(effect, Call):
        return NoAnswer("shake has dropped the answer")
    from urllib3.exceptions import ProtocolError

    return ProtocolError("shake has dropped the answer")
