"""Noticing a coroutine that a handler forgot to await.

Python only warns of that. The run would succeed without its write or its cleanup, and `prune` would
delete the child that the write was meant to keep.
"""

import dis
import inspect
import sys
import warnings
from contextvars import ContextVar
from types import FrameType
from typing import Any
from weakref import WeakSet

# An expression's value is thrown away by one of these, or is only asked whether it is true. Others
# also drop a coroutine that was never meant to start, as when an exception passes.
_DISCARDING = ("POP_TOP", "POP_JUMP", "TO_BOOL", "UNARY_NOT", "IS_OP")

_current: "ContextVar[Awaits | None]" = ContextVar("awaits", default=None)


class Awaits:
    """Those of one run. Call each handler within `of`, to have a forgotten one raised."""

    _calls: WeakSet[Any] | None = None  # Those of its `AsyncContext` that still exist.
    _discarded = ""  # The name of a function whose coroutine was thrown away on the spot.
    _lost = ""  # That of a call of the context that has gone unstarted in another way.
    _handler: object = None

    def of(self, handler: object) -> "Awaits":
        self._handler = handler
        return self

    def __enter__(self) -> None:
        self._token = _current.set(self)

    def __exit__(self, type_: object, error: BaseException | None, traceback: object) -> None:
        if type_ is not GeneratorExit:  # The collector closes a coroutine from any context.
            _current.reset(self._token)
        del self._token  # It leads back to the run, which would then wait for the collector.
        if error is None:
            self._refuse(self.unstarted())
        elif isinstance(error, Exception):  # It may have come of taking a coroutine for a result.
            self.check()

    def note_call(self, call: Any) -> None:
        if self._calls is None:
            self._calls = WeakSet()
        self._calls.add(call)

    def unstarted(self) -> str:
        """The name of a function that was called and has not started, if there is one."""
        if self._calls:
            for call in list(self._calls):
                if inspect.getcoroutinestate(call) == inspect.CORO_CREATED:
                    return str(call.__qualname__)
        return self._discarded or self._lost

    def check(self) -> None:
        """Raises ValueError if a coroutine is known to be forgotten, also before the run's end."""
        self._refuse(self._discarded)

    def note_dropped(self, coroutine: Any, frame: FrameType | None) -> None:
        name = coroutine.__qualname__.rpartition("<locals>.")[2]
        if frame and _is_discarding(frame, getattr(self._handler, "__module__", "")):
            self._discarded = name
        elif name.startswith("ctx."):
            self._lost = name

    def _refuse(self, name: str) -> None:
        if name:
            raise ValueError(
                f"The handler called {name} and did not await it, so nothing was done. "
                f"Write `await {name}(...)`, in an `async def`."
            )


def _is_discarding(frame: FrameType, handlers: object) -> bool:
    """A library's slip is not the handler's, and its author could not mend it.

    `handlers` is the name of the handler's module.
    """
    code = frame.f_code
    is_installed = "site-packages" in code.co_filename
    if is_installed and _package_of(frame.f_globals.get("__name__")) != _package_of(handlers):
        return False
    return dis.opname[code.co_code[frame.f_lasti]].startswith(_DISCARDING)


def _package_of(module: object) -> str:
    return str(module).partition(".")[0]


def _note_and_warn(coroutine: Any) -> None:
    if awaits := _current.get():
        awaits.note_dropped(coroutine, sys._getframe(0).f_back)
        message = f"coroutine '{coroutine.__qualname__}' was never awaited"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    else:
        _warn(coroutine)


# The interpreter calls this for each such coroutine. A hook on the warning itself would miss those
# that a filter hides, or that have been shown once.
_warn = vars(warnings)["_warn_unawaited_coroutine"]
vars(warnings)["_warn_unawaited_coroutine"] = _note_and_warn
