"""A run of a `to=` function, which says what keys a change wakes."""

from collections.abc import Iterable, Mapping
from typing import Any, cast

from reconciler import wire
from reconciler.errors import Waiting
from reconciler.objects.values import check_text
from reconciler.run.declarations import Declaration
from reconciler.run.effects import Steps
from reconciler.run.host import RunHost
from reconciler.run.session import Session
from reconciler.run.work.base import Calls, RunLater
from reconciler.run.work.handling import Handling
from reconciler.typed.conversion import from_entry
from reconciler.wire import work


class _MappingSession(Session):
    about: dict[str, str]  # The log names the function and the object, and not the key.

    @property
    def log_fields(self) -> dict[str, str | int]:
        return {"controller": self.controller, **self.about, "attempt": self.attempt}

    def check_writable(self) -> None:
        raise ValueError("A to= function can only read. Write from the handler that it wakes.")

    def check_may_track(self, call: str) -> None:
        raise ValueError(f"A to= function has no key to wake. Use {call} in the handler.")


class MappingKeys(Handling[work.Mapping]):
    """Calls the function with the object's old state, and then with its new one."""

    session_type = _MappingSession
    _maps_new_state = False

    def __init__(self, host: RunHost, declaration: Declaration, run: wire.Run) -> None:
        super().__init__(host, declaration, run)
        self._kind, self.function = declaration.mappers[self.work.mapper]
        about = declaration.spec.mapper(self.work.mapper).mapping_fields(self.work.entry.key)
        cast(_MappingSession, self.session).about = about

    def prepare(self, run_later: RunLater) -> Steps[Calls]:
        yield from ()
        calls: Calls = []
        for state in filter(None, (self.work.old, self.work.entry)):
            self.session.secrets.note_if_secret(state.json())
            try:
                calls.append((self.function, from_entry(state, self._kind)))
                self._maps_new_state = state is self.work.entry
            except ValueError as error:
                self.session.log.error("This state cannot be mapped to keys: %s.", error)
        return calls

    def read_wait(self, wait: Waiting, done: wire.Done) -> None:
        raise ValueError("A to= function cannot wait. Raise Waiting in the handler.") from wait

    def read_results(self, results: list[Any], done: wire.Done) -> None:
        given = [_keys_in(result) for result in results]
        current = set(given[-1] if self._maps_new_state else ())
        done.keys = list(dict.fromkeys(key for keys in given for key in keys))
        done.former_keys = [key for key in done.keys if key not in current]


def _keys_in(result: object) -> list[str]:
    if result is None:
        return []
    if isinstance(result, Iterable) and not isinstance(result, str | Mapping):
        keys: list[Any] = list(result)
    else:
        keys = [result]
    for key in keys:
        if not isinstance(key, str) or not key:
            raise ValueError(
                f"The to= function returned {type(key).__name__} where a key was expected. "
                "Return strings like 'namespace/name'."
            )
    return [check_text("A key from to=", key) for key in keys]
