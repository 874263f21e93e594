"""Running an operation that is written without I/O, so that blocking and async code can share it.

Such an operation is a generator. It yields each step that needs I/O, and gets back the step's
result, or has its exception raised at the `yield`. `perform(context, step)` does the I/O.
"""

from collections.abc import Awaitable, Callable, Generator
from typing import Any, TypeVar

C = TypeVar("C")
S = TypeVar("S")
T = TypeVar("T")


def drive(perform: Callable[[C, S], object], context: C, steps: Generator[S, Any, T]) -> T:
    try:
        step = next(steps)
        while True:
            try:
                result = perform(context, step)
            except BaseException as error:
                step = steps.throw(error)
            else:
                step = steps.send(result)
    except StopIteration as end:
        value: T = end.value
        return value


async def drive_async(
    perform: Callable[[C, S], Awaitable[object]], context: C, steps: Generator[S, Any, T]
) -> T:
    try:
        step = next(steps)
        while True:
            try:
                result = await perform(context, step)
            except BaseException as error:
                step = steps.throw(error)
            else:
                step = steps.send(result)
    except StopIteration as end:
        value: T = end.value
        return value
