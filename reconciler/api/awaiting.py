"""Noticing a call of `AsyncContext` that the handler forgot to await.

Python only warns of that. The run would succeed without its write, and `prune` would delete the
child that the write was meant to keep.
"""

import inspect
from collections.abc import Callable, Coroutine
from types import MethodType
from typing import Any, TypeVar

from reconciler.api.context import BaseContext

C = TypeVar("C", bound=type)


class _Counted:
    """An `async def` method whose calls are on record until they start.

    It is no plain function, so that `inspect.iscoroutinefunction` still holds for it. Libraries
    that wrap a method, for example to retry it, go by that.
    """

    def __init__(self, function: Callable[..., Coroutine[Any, Any, Any]]) -> None:
        self.__wrapped__ = function

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)

    def __get__(self, context: object, owner: type | None = None) -> Callable[..., Any]:
        return self.__wrapped__ if context is None else MethodType(self, context)

    def __call__(self, context: BaseContext[Any], /, *arguments: Any, **options: Any) -> Any:
        function, unstarted = self.__wrapped__, context._session.unstarted
        if unstarted is None:
            return function(context, *arguments, **options)
        token = object()

        async def start() -> Any:
            unstarted.pop(token, None)
            return await function(context, *arguments, **options)

        unstarted[token] = start()
        call = unstarted[token]
        call.__name__ = call.__qualname__ = f"ctx.{function.__name__}"
        return call


def counting_calls(context_type: C) -> C:
    for name, function in list(vars(context_type).items()):
        if inspect.iscoroutinefunction(function):
            setattr(context_type, name, _Counted(function))
    return context_type


async def call_handler(
    function: Callable[..., Any], argument: Any, context: BaseContext[Any]
) -> Any:
    """Raises ValueError if the handler returns with a call that it has never awaited."""
    unstarted = context._session.unstarted
    try:
        result = await function(argument, context)
        for call in unstarted.values() if unstarted else ():
            if inspect.getcoroutinestate(call) == inspect.CORO_CREATED:  # Else it was cancelled.
                raise ValueError(
                    f"The handler called {call.__name__} and did not await it, so nothing was "
                    f"done. Write `await {call.__name__}(...)`."
                )
        return result
    finally:
        if unstarted:
            unstarted.clear()
