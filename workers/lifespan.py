"""The operator's `@app.lifespan`, sync or async."""

import contextlib
import inspect
import logging
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from reconciler.errors import SetupError
from reconciler.run.tracebacks import user_traceback

from .ending import abandon

if TYPE_CHECKING:
    from .loop import LoopRunner

# One of the lifespan's tasks brought it down. Runs must not go on with its state closed.
_ENDED_EARLY = "The lifespan ended early"

log = logging.getLogger("reconciler")


@contextlib.contextmanager
def running(function: Any, loop: Callable[[], "LoopRunner"]) -> Iterator[Any]:
    """Yields the state. The teardown runs only after a clean end."""
    if function is None:
        yield None
        return
    is_async = inspect.isasyncgenfunction(function)
    manager = _on_loop(function, loop()) if is_async else contextlib.contextmanager(function)()
    try:
        state = manager.__enter__()
    except BaseException as error:
        raise SetupError(
            f"The lifespan failed. Mend this error:\n{user_traceback(error)}"
        ) from None
    yield state
    try:
        manager.__exit__(None, None, None)
    except Exception:
        log.exception("The lifespan's teardown failed.")


@contextlib.contextmanager
def _on_loop(function: Any, loop: "LoopRunner") -> Iterator[Any]:
    import asyncio
    from concurrent.futures import Future

    started: Future[Any] = Future()
    ended: Future[None] = Future()

    # One task from set-up to teardown, which task groups and cancel scopes insist on.
    async def live() -> None:
        try:
            async with contextlib.asynccontextmanager(function)() as state:
                started.set_result(state)
                await asyncio.shield(asyncio.wrap_future(ended))
        except BaseException as error:
            if ended.done():
                raise
            if started.done():
                abandon(_ENDED_EARLY, error)
            started.set_exception(error)
        else:
            if not ended.done():
                abandon(_ENDED_EARLY, None)

    life = loop.start(live())
    yield started.result()
    ended.set_result(None)
    life.result()
