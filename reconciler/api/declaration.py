"""Checking the arguments of a controller's decorator."""

import dataclasses
import inspect
import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, cast

from msgspec.structs import replace

from reconciler import routes
from reconciler.api.watch import Mapper, Watch, as_watches, watch_spec
from reconciler.declared import AGGREGATE_KEY, OWN_NAMESPACE, ControllerSpec, Mode
from reconciler.objects.paths import path
from reconciler.objects.selectors import check_label_name
from reconciler.objects.values import check_seconds, check_text, shown
from reconciler.run.declarations import Declaration, Handler, Owned
from reconciler.typed.conversion import Kind, spelling_of
from reconciler.typed.models import is_model_class
from reconciler.typed.spelling import check_path

_FIRST_ARGUMENT = {"reconcile": "obj", "daemon": "obj", "aggregate": "key", "events": "event"}


def declare(
    mode: Mode,
    handler: Handler,
    primary: Watch | None,
    *,
    name: str | None,
    concurrency: int | None = None,
    timeout: float | None = None,
    reads: Sequence[Kind | Watch],
    owns: Sequence[Kind | Watch] = (),
    watches: Sequence[Kind | Watch] = (),
    finalize: Handler | None = None,
    finalizer: str | None = None,
    debounce: float = 0,
    resync: float | None = None,
    retries: int | None = None,
    backoff: tuple[float, float] | None = None,
    ready: str | None = None,
    group: str | None = None,
    each_replica: bool = False,
    paused_by: str | None = None,
    plan: bool = False,
    children_finalizer: str | None = None,
) -> Declaration:
    """Raises ValueError, naming the cure, for anything that could not work."""
    name = name if name is not None else getattr(handler, "__name__", "")
    if not isinstance(name, str) or not re.fullmatch(r"\w[\w.-]*", name):
        raise ValueError(
            f"{name!r} cannot name a controller. Pass name= with letters, digits, '_', '.' or '-'."
        )
    try:
        check_function("The handler", handler, _FIRST_ARGUMENT.get(mode, ""))
        if finalize is not None:
            check_function("finalize=", finalize, "obj")
            if is_async(finalize) != is_async(handler):
                raise ValueError("Make the handler and finalize= both async, or neither.")
        _check_count("concurrency", concurrency, 1)
        _check_count("retries", retries, 0)
        timeout = None if timeout is None else check_seconds("timeout=", timeout)
        resync = None if resync is None else check_seconds("resync=", resync)
        debounce = check_seconds("debounce=", 0 if debounce is None else debounce)
        backoff = None if backoff is None else _checked_backoff(backoff)
        ready = _checked_ready(ready, primary.kind) if primary and ready is not None else None
        if group is not None and None in path(check_text("group=", group)).steps:
            raise ValueError(f"group= takes the path of one value, and {group} has [].")
        owned, watched = as_watches("owns", owns), as_watches("watches", watches)
        read = as_watches("reads", reads)
        for watch in owned + read:
            if watch.to is not None:
                raise ValueError(f"Only watches= takes to=. Move {_named(watch)} there.")
        children = [child for one in owned for child in _owned(primary, one)]
        _refuse_anywhere(watched + read)
        owned, watched, read = (
            [_beside(primary, it) for it in one] for one in (owned, watched, read)
        )
        mappers: list[tuple[Kind, Mapper]] = []
        specs = (
            *(watch_spec(watch, routes.ToOwner()) for watch in owned),
            *(watch_spec(watch, _route(watch, mode, mappers)) for watch in watched),
            *(watch_spec(watch, routes.ToNothing()) for watch in read),
        )
    except ValueError as error:
        raise ValueError(f"Controller {name}: {error}") from None
    spec = ControllerSpec(
        name=check_text("name=", name),
        mode=mode,
        primary=watch_spec(primary, routes.ToItself()) if primary else None,
        watches=specs,
        finalizer=finalizer and check_text("finalizer=", finalizer),
        concurrency=concurrency,
        timeout=timeout,
        debounce=debounce,
        resync=resync,
        retries=retries,
        backoff=backoff,
        ready=ready,
        group=group,
        each_replica=bool(each_replica),
        paused_by=paused_by,
        children_finalizer=children_finalizer if any(it.is_remote for it in children) else None,
        owns_in_members=any(it.cluster == "member" for it in children),
    )
    every = [watch for watch in (primary, *owned, *watched, *read) if watch]
    kind = primary.kind if primary else None
    kinds = [watch.kind for watch in every]
    paths = _paths(kind, every) + ([(kind, group)] if kind and group else [])
    _check_paths(spec.name, paths)
    return Declaration(spec, handler, kind, finalize, mappers, kinds, children, bool(plan))


def _owned(primary: Watch | None, watch: Watch) -> list[Owned]:
    owned = partial(Owned, watch.kind, watch.labels, anywhere=bool(watch.anywhere))
    if not (primary and primary.clusters):
        return [owned("member" if watch.clusters else "own")]
    if not _beside(primary, watch).clusters:
        return [owned("home")]
    return [owned("own"), owned("member")] if watch.clusters and watch.anywhere else [owned("own")]


def _refuse_anywhere(watches: list[Watch]) -> None:
    for watch in watches:
        if watch.anywhere:
            raise ValueError(f"Only owns= takes anywhere=. Drop it from {_named(watch)}.")


def _beside(primary: Watch | None, watch: Watch) -> Watch:
    """A member's keys read and write there, so that is where their related kinds are watched."""
    if primary and primary.clusters and not watch.clusters and watch.namespace != OWN_NAMESPACE:
        return dataclasses.replace(watch, clusters=primary.clusters)
    return watch


def refuse_shared_ready(one: ControllerSpec, other: ControllerSpec) -> None:
    """Each would overwrite the other's word, and be woken by the other's write, for ever."""
    if one.ready and one.ready == other.ready and one.primary and other.primary:
        if one.primary.clusters != other.primary.clusters:
            return
        first, second = ((it.kind, it.labels, it.fields) for it in (one.primary, other.primary))
        if first[0] == second[0] and (first == second or ("", "") in (first[1:], second[1:])):
            raise ValueError(
                f"Controllers {one.name} and {other.name} would both set {one.ready} on the same "
                "objects. Give each a condition of its own, such as ready='CertificateReady'."
            )


def is_async(function: Callable[..., Any]) -> bool:
    return any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))


def takes(function: Callable[..., Any], *, arguments: int) -> bool:
    try:
        inspect.signature(function).bind(*[None] * arguments)
    except TypeError:
        return False
    return True


def check_function(role: str, function: object, first: str, *, may_yield: bool = False) -> None:
    """A task's function has no `first` argument."""
    wanted = f"({first}, ctx)" if first else "(ctx)"
    if not callable(function):
        raise ValueError(f"{role} must be a function of {wanted}, not {function!r}.")
    if inspect.isasyncgenfunction(function) or (
        inspect.isgeneratorfunction(function) and not may_yield
    ):
        raise ValueError(f"{role} contains `yield`, so calling it would run nothing. Use return.")
    if not takes(function, arguments=2 if first else 1):
        given = ", ".join(inspect.signature(function).parameters)
        raise ValueError(
            f"{role} takes ({given}), but it is called with "
            f"{'two arguments' if first else 'one argument'}. Declare it as {wanted}."
        )


def _route(watch: Watch, mode: Mode, mappers: list[tuple[Kind, Mapper]]) -> routes.Route:
    match watch.to:
        case None if mode == "aggregate":
            return routes.ToKey(AGGREGATE_KEY)
        case None:
            raise ValueError(
                f"The watch of {_named(watch)} does not say which objects it wakes. Write "
                f"Watch({_named(watch)}, to=...) with {routes.DESTINATIONS}; "
                "or move it to owns= or reads=."
            )
        case str(key):
            return routes.ToKey(check_text("to=", key))
        case routes.Destination() as destination:
            if mode == "aggregate" and destination._route().indexed_path:
                raise ValueError(
                    "An aggregate has no objects that could refer to anything or select it. "
                    "Give to= something else, such as a key, FromLabel(...) or a function."
                )
            is_pinned = watch.namespace is not None and mode != "aggregate"
            return replace(destination._route(), is_pinned=is_pinned)
        case function:
            check_function("to=", function, "obj", may_yield=True)
            mappers.append((watch.kind, function))
            name = str(getattr(function, "__name__", type(function).__name__))
            return routes.ToFunction(len(mappers) - 1, name)


def _paths(primary: Kind | None, watches: list[Watch]) -> list[tuple[Kind, str]]:
    paths: list[tuple[Kind, str]] = []
    for watch in watches:
        if not isinstance(watch.on, str):
            paths += [(watch.kind, text) for text in watch.on]
        route = watch.to._route() if isinstance(watch.to, routes.Destination) else None
        if primary and route and route.indexed_path:
            paths.append((primary, route.indexed_path))
    return paths


def _check_paths(controller: str, paths: list[tuple[Kind, str]]) -> None:
    try:
        for kind, text in paths:
            check_path(kind, text)
    except ValueError as error:
        raise ValueError(f"Controller {controller}: {error}") from None


def _named(watch: Watch) -> str:
    return repr(spelling_of(watch.kind))


def _check_count(option: str, value: int | None, least: int) -> None:
    if value is not None and (type(value) is not int or value < least):
        raise ValueError(f"{option}= takes a whole number, {least} or more, not {value!r}.")


def _checked_backoff(backoff: object) -> tuple[float, float]:
    if isinstance(backoff, tuple | list) and len(backoff) == 2:
        first, longest = (check_seconds("backoff=", one) for one in backoff)
        if 0 < first <= longest:
            return first, longest
    raise ValueError(
        "backoff= takes the first and the longest wait in seconds, such as (1, 300). "
        "The first is above 0, and no more than the longest."
    )


def _checked_ready(ready: object, kind: Kind) -> str:
    try:
        check_label_name(check_text("ready=", ready))  # A condition's type has the same form.
    except ValueError:
        raise ValueError(
            f"ready= takes a condition's type like 'Ready', not {shown(ready)}."
        ) from None
    if is_model_class(kind) and "status" not in cast(Any, kind).attribute_map:
        raise ValueError("ready= needs a kind that has a status. Record an Event instead.")
    if not isinstance(kind, str):
        from reconciler.typed.schema.resources import definitions_of

        for definition in definitions_of([kind]):
            if definition.drops_conditions:
                raise ValueError(
                    f"ready= needs a place for conditions, and the CRD of {kind.__name__} has "
                    "none. Give its status a field `conditions: list[Condition] | None = None`."
                )
    return check_text("ready=", ready)
