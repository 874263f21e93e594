"""What the engine asks the dispatcher to do. `Engine.step` returns these."""

from typing import NamedTuple

from reconciler.core.cache.store import WatchScope
from reconciler.declared import WatchSpec
from reconciler.objects.resource import ResourceType
from reconciler.wire import Answer, Run


class StartRun(NamedTuple):
    """Send the message to the worker in this seat."""

    message: Run
    seat: int
    at: float
    timeout: float | None
    mapped: WatchSpec | None = None  # The watch whose to= function this runs, if it runs one.
    ready: tuple[str, ResourceType] | None = None  # The condition that a crash makes false.


class StopRun(NamedTuple):
    """Ask a daemon or a task to end, and see to it that it does."""

    run: int


class Reply(NamedTuple):
    worker: int
    answer: Answer


class StartWatch(NamedTuple):
    """List and watch this scope, and tell the engine what comes under this number."""

    watch: int
    scope: WatchScope
    is_startup: bool  # Nothing has run yet, so a wrong selector may still end the program.


class StopWatch(NamedTuple):
    watch: int


class Merged(NamedTuple):
    """The list that was given for this watch is in the cache. Go on watching from there."""

    watch: int


class MemberSecretsChanged(NamedTuple):
    """Read them from the roster."""


class LogLine(NamedTuple):
    text: str
    is_warning: bool = True


Instruction = (
    StartRun | StopRun | Reply | StartWatch | StopWatch | Merged | MemberSecretsChanged | LogLine
)
