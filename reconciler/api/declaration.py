"""One controller as declared: its data for the dispatcher, and its functions for a worker."""

import inspect
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec

from reconciler.api.watch import FromLabel, Mapper, ReferencedBy, Watch, as_watches, watch_spec
from reconciler.objects.values import check_seconds, check_text
from reconciler.typed.conversion import Kind, spelling_of
from reconciler.wire import AGGREGATE_KEY, ControllerSpec, Mode, WatchSpec

Handler = Callable[[Any, Any], Any]

_FIRST_ARGUMENT = {"reconcile": "obj", "aggregate": "key", "events": "event"}


@dataclass
class Declaration:
    spec: ControllerSpec
    handler: Handler
    kind: Kind | None = None
    finalize: Handler | None = None
    mappers: list[tuple[Kind, Mapper]] = field(default_factory=list)
    kinds: list[Kind] = field(default_factory=list)  # Every kind that it names.
    paths: list[tuple[Kind, str]] = field(default_factory=list)  # Each with the kind it looks into.


def declare(
    mode: Mode,
    handler: Handler,
    primary: Watch | None,
    *,
    name: str | None,
    concurrency: int | None,
    timeout: float | None,
    reads: Sequence[Kind | Watch],
    owns: Sequence[Kind | Watch] = (),
    watches: Sequence[Kind | Watch] = (),
    finalize: Handler | None = None,
    finalizer: str | None = None,
    debounce: float = 0,
    resync: float | None = None,
    retries: int | None = None,
) -> Declaration:
    """Raises ValueError, naming the cure, for anything that could not work."""
    name = name if name is not None else getattr(handler, "__name__", "")
    if not isinstance(name, str) or not re.fullmatch(r"\w[\w.-]*", name):
        raise ValueError(
            f"{name!r} cannot name a controller. Pass name= with letters, digits, '_', '.' or '-'."
        )
    try:
        check_function("The handler", handler, _FIRST_ARGUMENT[mode])
        if finalize is not None:
            check_function("finalize=", finalize, "obj")
            if is_async(finalize) != is_async(handler):
                raise ValueError("Make the handler and finalize= both async, or neither.")
        _check_count("concurrency", concurrency, 1)
        _check_count("retries", retries, 0)
        timeout = None if timeout is None else check_seconds("timeout=", timeout)
        resync = None if resync is None else check_seconds("resync=", resync)
        debounce = check_seconds("debounce=", 0 if debounce is None else debounce)
        owned, watched = as_watches("owns", owns), as_watches("watches", watches)
        read = as_watches("reads", reads)
        for watch in owned + read:
            if watch.to is not None:
                raise ValueError(f"Only watches= takes to=. Move {_named(watch)} there.")
        mappers: list[tuple[Kind, Mapper]] = []
        specs = (
            *(watch_spec(watch, "owner") for watch in owned),
            *(_routed(watch, mode, mappers) for watch in watched),
            *(watch_spec(watch, "none") for watch in read),
        )
    except ValueError as error:
        raise ValueError(f"Controller {name}: {error}") from None
    spec = ControllerSpec(
        name=check_text("name=", name),
        mode=mode,
        primary=watch_spec(primary, "self") if primary else None,
        watches=specs,
        finalizer=finalizer and check_text("finalizer=", finalizer),
        concurrency=concurrency,
        timeout=timeout,
        debounce=debounce,
        resync=resync,
        retries=retries,
    )
    every = [watch for watch in (primary, *owned, *watched, *read) if watch]
    kind = primary.kind if primary else None
    kinds = [watch.kind for watch in every]
    return Declaration(spec, handler, kind, finalize, mappers, kinds, _paths(kind, every))


def is_async(function: Callable[..., Any]) -> bool:
    return any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))


def check_function(role: str, function: object, first: str, *, may_yield: bool = False) -> None:
    if not callable(function):
        raise ValueError(f"{role} must be a function of ({first}, ctx), not {function!r}.")
    if inspect.isasyncgenfunction(function) or (
        inspect.isgeneratorfunction(function) and not may_yield
    ):
        raise ValueError(f"{role} contains `yield`, so calling it would run nothing. Use return.")
    signature = inspect.signature(function)
    try:
        signature.bind(None, None)
    except TypeError:
        given = ", ".join(signature.parameters)
        raise ValueError(
            f"{role} takes ({given}), but it is called with two arguments. "
            f"Declare it as ({first}, ctx)."
        ) from None


def _routed(watch: Watch, mode: Mode, mappers: list[tuple[Kind, Mapper]]) -> WatchSpec:
    match watch.to:
        case None if mode == "aggregate":
            return watch_spec(watch, "fixed", AGGREGATE_KEY)
        case None:
            raise ValueError(
                f"The watch of {_named(watch)} does not say which objects it wakes. Write "
                f"Watch({_named(watch)}, to=...) with a key, FromLabel(...), ReferencedBy(...) "
                "or a function; or move it to owns= or reads=."
            )
        case str(key):
            return watch_spec(watch, "fixed", key)
        case FromLabel(label):
            return watch_spec(watch, "label", label)
        case ReferencedBy() if mode == "aggregate":
            raise ValueError(
                "An aggregate has no objects that could refer to anything. "
                "Give to= a key, FromLabel(...) or a function."
            )
        case ReferencedBy(text):
            return watch_spec(watch, "reference", text)
        case function:
            check_function("to=", function, "obj", may_yield=True)
            mappers.append((watch.kind, function))
            spec = watch_spec(watch, "function", str(len(mappers) - 1))
            name = str(getattr(function, "__name__", type(function).__name__))
            return msgspec.structs.replace(spec, function=name)


def _paths(primary: Kind | None, watches: list[Watch]) -> list[tuple[Kind, str]]:
    paths: list[tuple[Kind, str]] = []
    for watch in watches:
        if not isinstance(watch.on, str):
            paths += [(watch.kind, text) for text in watch.on]
        if primary and isinstance(watch.to, ReferencedBy):
            paths.append((primary, watch.to.path))
    return paths


def _named(watch: Watch) -> str:
    return repr(spelling_of(watch.kind))


def _check_count(option: str, value: int | None, least: int) -> None:
    if value is not None and (type(value) is not int or value < least):
        raise ValueError(f"{option}= takes a whole number, {least} or more, not {value!r}.")
