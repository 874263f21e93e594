"""Keeping the calls of an `AsyncContext` on record, so that one which is not awaited shows."""

import inspect
from collections.abc import Callable, Coroutine
from types import MethodType
from typing import Any, TypeVar

from reconciler.api.context import BaseContext

C = TypeVar("C", bound=type)


class _Counted:
    """An `async def` method whose calls are on record.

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
        call: Any = self.__wrapped__(context, *arguments, **options)
        call.__qualname__ = f"ctx.{call.__name__}"
        context._session.awaits.note_call(call)
        return call


def counting_calls(context_type: C) -> C:
    for name, function in list(vars(context_type).items()):
        if inspect.iscoroutinefunction(function):
            setattr(context_type, name, _Counted(function))
    return context_type
