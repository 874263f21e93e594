"""Calling the handlers of a plan, and its lifespan."""

import asyncio
import contextlib
import inspect
import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from typing import Any, TypeVar

from reconciler import wire
from reconciler.admin.planning.host import NO_STATE, PlanHost
from reconciler.api.async_context import AsyncContext
from reconciler.api.context import Context
from reconciler.api.declaration import is_async
from reconciler.api.registry import Registry
from reconciler.errors import SetupError
from reconciler.kube.steps import drive, drive_async
from reconciler.run.effects import Step
from reconciler.run.session import Session
from reconciler.run.tracebacks import user_traceback
from reconciler.run.work.handling import Handling

T = TypeVar("T")


@contextlib.asynccontextmanager
async def lifespan_of(registry: Registry) -> AsyncIterator[Any]:
    function: Any = registry.lifespan
    if function is None or not registry.may_plan_lifespan:
        yield function and NO_STATE
        return
    async with contextlib.AsyncExitStack() as stack:
        try:
            if inspect.isasyncgenfunction(function):
                state = await stack.enter_async_context(contextlib.asynccontextmanager(function)())
            else:  # In a thread, since it may start an event loop of its own.
                manager = contextlib.contextmanager(function)()
                state = await in_thread(manager.__enter__)
                stack.push_async_callback(in_thread, partial(manager.__exit__, None, None, None))
        except Exception as error:
            raise SetupError(
                f"The lifespan failed. Mend this error:\n{user_traceback(error)}"
            ) from None
        yield state


async def carry_out(handling: Handling[Any], host: PlanHost, timeout: float) -> wire.Done:
    host.serve(handling.session)
    if is_async(handling.function):
        work = asyncio.ensure_future(_on_loop(handling, host))
    else:
        work = asyncio.ensure_future(in_thread(partial(_blocking, handling, host)))
    if (await asyncio.wait([work], timeout=timeout or None))[0]:
        return work.result()
    handling.session.has_ended = True  # A thread cannot be stopped, but its writes now fail.
    work.cancel()
    return wire.Done(0, "timeout", error=f"It did not end in {timeout:g} s. See --timeout.")


async def in_thread(function: Callable[[], T]) -> T:
    """Unlike the threads of an executor, this one does not keep the command from ending."""
    loop = asyncio.get_running_loop()
    result: asyncio.Future[T] = loop.create_future()

    def settle(outcome: Callable[[], None]) -> None:
        if not result.done():
            outcome()

    def work() -> None:
        try:
            outcome = partial(result.set_result, function())
        except Exception as error:
            outcome = partial(result.set_exception, error)
        with contextlib.suppress(RuntimeError):  # The plan has ended without it.
            loop.call_soon_threadsafe(settle, outcome)

    threading.Thread(target=work, daemon=True).start()
    return await result


def _blocking(handling: Handling[Any], host: PlanHost) -> wire.Done:
    session, driver = handling.session, partial(drive, host.perform)
    results, failure = [], None
    try:
        for function, argument in driver(session, handling.prepare(lambda *later: None)):
            with session.awaits.of(function):
                results.append(function(argument, Context(session, driver)))
    except BaseException as error:
        failure = error
    done: wire.Done = driver(session, handling.conclude(results, failure))
    return done


async def _on_loop(handling: Handling[Any], host: PlanHost) -> wire.Done:
    def perform(session: Session, step: Step) -> Awaitable[object]:
        return asyncio.to_thread(host.perform, session, step)

    session, driver = handling.session, partial(drive_async, perform)
    context = AsyncContext(session, driver, asyncio.Event())
    results, failure = [], None
    try:
        for function, argument in await driver(session, handling.prepare(lambda *later: None)):
            with session.awaits.of(function):
                results.append(await function(argument, context))
    except (Exception, SystemExit) as error:
        failure = error
    done: wire.Done = await driver(session, handling.conclude(results, failure))
    return done
