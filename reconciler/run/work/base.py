"""What a thread, an event loop or the fake needs to know of any work."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from reconciler import wire
from reconciler.run.declarations import Handler
from reconciler.run.effects import Steps
from reconciler.run.session import Session

Calls = list[tuple[Handler, Any]]  # Each is a function and its first argument.
RunLater = Callable[[Session, float, Steps[None]], None]  # It drives the steps after that delay.


class Execution(ABC):
    """Drive `prepare`, make the calls that it returns, and then drive `conclude`."""

    is_interrupted = False  # It has used up its timeout, or is endless and has been asked to end.

    def __init__(self, run: wire.Run, session: Session, function: Handler) -> None:
        self.run = run
        self.session = session
        self.function = function  # It tells where the work must run: in a thread or on the loop.

    @abstractmethod
    def prepare(self, run_later: RunLater) -> Steps[Calls]: ...

    @abstractmethod
    def conclude(self, results: list[Any], error: BaseException | None) -> Steps[wire.Ended]:
        """It is called after a failure too, and never raises."""
