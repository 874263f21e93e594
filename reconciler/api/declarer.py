"""The decorators by which controllers, hooks and rights are declared."""

import contextlib
import inspect
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, TypeVar, overload

from reconciler.api.declaration import declare, takes
from reconciler.api.permits import permit
from reconciler.api.registry import Addition, Lifespan, Registry
from reconciler.api.watch import Clusters, Watch
from reconciler.declared import FailurePolicy, HookType, Operation
from reconciler.objects.filters import Filter
from reconciler.objects.marks import PAUSED, REMOTE_CHILDREN
from reconciler.objects.selectors import check_label_name
from reconciler.objects.values import Scope
from reconciler.run.values import Requeue
from reconciler.typed.conversion import Kind
from reconciler.typed.structs import Resource

Result = Requeue | None
AnyHandler = Callable[[Any, Any], Result | Awaitable[Result]]
H = TypeVar("H", bound=AnyHandler)
L = TypeVar("L", bound=Lifespan)
T = TypeVar("T", bound=Callable[[Any], Result | Awaitable[Result]])
K = TypeVar("K", bound=Callable[[Any, Any], Awaitable[None] | None])
A = TypeVar("A", bound=Resource)
B = TypeVar("B", bound=Resource)


class Declarer:
    """The decorators that an `Operator` and a `Part` share."""

    def _add(self, addition: Addition) -> None:
        raise NotImplementedError

    def reconcile(
        self,
        kind: Kind,
        *,
        name: str | None = None,
        labels: str = "",
        fields: str = "",
        on: Filter = "any",
        owns: Sequence[Kind | Watch] = (),
        watches: Sequence[Watch] = (),
        reads: Sequence[Kind | Watch] = (),
        finalize: AnyHandler | None = None,
        finalizer: str | None = None,
        ready: str | None = None,
        pausable: bool = False,
        optional: bool = False,
        clusters: Clusters | None = None,
        plan: bool = False,
        group: str | None = None,
        debounce: float = 0,
        resync: float | None = None,
        concurrency: int | None = None,
        timeout: float | None = None,
        backoff: tuple[float, float] | None = None,
    ) -> Callable[[H], H]:
        """Run `handler(obj, ctx)` with the latest state of each object, whenever it changes."""
        return self._decorator(
            "reconcile",
            Watch(
                _kind("reconcile", kind),
                labels=labels,
                fields=fields,
                on=on,
                optional=optional,
                clusters=clusters,
            ),
            name=name,
            owns=owns,
            watches=watches,
            reads=reads,
            finalize=finalize,
            ready=ready,
            pausable=pausable,
            plan=plan,
            group=group,
            finalizer=_checked_finalizer(finalize, finalizer),
            debounce=debounce,
            resync=resync,
            concurrency=concurrency,
            timeout=timeout,
            backoff=backoff,
        )

    def aggregate(
        self,
        watches: Sequence[Kind | Watch] = (),
        *,
        name: str | None = None,
        reads: Sequence[Kind | Watch] = (),
        plan: bool = False,
        debounce: float = 0,
        resync: float | None = None,
        concurrency: int | None = None,
        timeout: float | None = None,
        backoff: tuple[float, float] | None = None,
    ) -> Callable[[H], H]:
        """Run `handler(key, ctx)` once for all the watched objects together."""
        if inspect.isfunction(watches):
            raise ValueError("Say what it watches: write @app.aggregate(watches=[...]).")
        return self._decorator(
            "aggregate",
            None,
            name=name,
            watches=watches,
            reads=reads,
            plan=plan,
            debounce=debounce,
            resync=resync,
            concurrency=concurrency,
            timeout=timeout,
            backoff=backoff,
        )

    def events(
        self,
        kind: Kind,
        *,
        name: str | None = None,
        labels: str = "",
        fields: str = "",
        optional: bool = False,
        clusters: Clusters | None = None,
        retries: int | None = None,
        group: str | None = None,
        reads: Sequence[Kind | Watch] = (),
        concurrency: int | None = None,
        timeout: float | None = None,
        backoff: tuple[float, float] | None = None,
    ) -> Callable[[H], H]:
        """Run `handler(event, ctx)` for every event, in order for each object."""
        return self._decorator(
            "events",
            Watch(
                _kind("events", kind),
                labels=labels,
                fields=fields,
                optional=optional,
                clusters=clusters,
            ),
            name=name,
            retries=retries,
            group=group,
            reads=reads,
            concurrency=concurrency,
            timeout=timeout,
            backoff=backoff,
        )

    def daemon(
        self,
        kind: Kind,
        *,
        name: str | None = None,
        labels: str = "",
        fields: str = "",
        on: Filter = "generation",
        reads: Sequence[Kind | Watch] = (),
        pausable: bool = False,
        optional: bool = False,
        clusters: Clusters | None = None,
    ) -> Callable[[H], H]:
        """Keep one `handler(obj, ctx)` running for each object. It must end on `ctx.stopping`."""
        primary = Watch(
            _kind("daemon", kind),
            labels=labels,
            fields=fields,
            on=on,
            optional=optional,
            clusters=clusters,
        )
        return self._decorator(
            "daemon",
            primary,
            name=name,
            reads=reads,
            pausable=pausable,
        )

    @overload
    def task(self, function: T, /) -> T: ...
    @overload
    def task(
        self,
        /,
        *,
        name: str | None = None,
        reads: Sequence[Kind | Watch] = (),
        each_replica: bool = False,
    ) -> Callable[[T], T]: ...
    def task(
        self,
        function: Any = None,
        /,
        *,
        name: str | None = None,
        reads: Sequence[Kind | Watch] = (),
        each_replica: bool = False,
    ) -> Any:
        """Keep one `function(ctx)` running in the whole operator. It must end on `ctx.stopping`."""
        register: Callable[[Any], Any] = self._decorator(
            "task", None, name=name, reads=reads, each_replica=each_replica
        )
        return register if function is None else register(function)

    def validate(
        self,
        kind: Kind,
        *,
        name: str | None = None,
        operations: Sequence[Operation] = ("CREATE", "UPDATE"),
        subresource: str | None = None,
        labels: str = "",
        failure_policy: FailurePolicy = "Fail",
        timeout: int = 10,
        reads: Sequence[Kind | Watch] = (),
    ) -> Callable[[K], K]:
        """Call `hook(review, ctx)` before an object is stored. It raises `Deny` to refuse."""
        return self._hook(
            "validate",
            kind,
            name=name,
            operations=operations,
            subresource=subresource,
            labels=labels,
            failure_policy=failure_policy,
            timeout=timeout,
            reads=reads,
        )

    def mutate(
        self,
        kind: Kind,
        *,
        name: str | None = None,
        operations: Sequence[Operation] = ("CREATE", "UPDATE"),
        subresource: str | None = None,
        labels: str = "",
        failure_policy: FailurePolicy = "Fail",
        timeout: int = 10,
        reads: Sequence[Kind | Watch] = (),
        reinvoke: bool = False,
    ) -> Callable[[K], K]:
        """Like `validate`, but earlier, and what it changes in `review.object` is stored."""
        return self._hook(
            "mutate",
            kind,
            name=name,
            operations=operations,
            subresource=subresource,
            labels=labels,
            failure_policy=failure_policy,
            timeout=timeout,
            reads=reads,
            reinvoke=reinvoke,
        )

    def convert(
        self, source: type[A], target: type[B]
    ) -> Callable[[Callable[[A], B]], Callable[[A], B]]:
        """Register the function that turns one version of a custom resource into another."""

        def register(function: Callable[[A], B]) -> Callable[[A], B]:
            self._add(lambda registry: registry.add_converter(source, target, function))
            return function

        return register

    @overload
    def lifespan(self, function: L, *, plan: bool = False) -> L: ...
    @overload
    def lifespan(self, *, plan: bool = False) -> Callable[[L], L]: ...
    def lifespan(self, function: Any = None, *, plan: bool = False) -> Any:
        """Run a generator once in each worker. What it yields is `ctx.state`."""
        if function is None:
            return partial(self.lifespan, plan=plan)
        is_generator = inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function)
        if not is_generator or not takes(function, arguments=0):
            raise ValueError(
                "@app.lifespan needs a function without arguments that sets up, "
                "yields the state once, and then tears down."
            )
        self._add(lambda registry: registry.add_lifespan(function, plan))
        return function

    def permit(
        self,
        kind: Kind,
        verbs: Iterable[str],
        *,
        namespace: str | None = None,
        scope: Scope | None = None,
    ) -> None:
        """Add to the RBAC that `reconciler manifests` prints, for what no declaration shows.

        A subresource is spelled `pods/log`, and every kind `*`. `scope` states what only a
        cluster could tell.
        """
        rule = permit(kind, verbs, namespace, scope)
        self._add(lambda registry: registry.add_permit(rule))

    def _hook(self, type_: HookType, kind: Kind, **options: Any) -> Callable[[K], K]:
        from reconciler.api.hooks import declare_hook

        _kind(type_, kind)

        def register(handler: K) -> K:
            declared = partial(declare_hook, type_, handler, kind, **_listed(options))
            self._add(lambda registry: registry.add_hook(declared(others=registry.hooks)))
            return handler

        return register

    def _decorator(
        self, mode: Any, primary: Watch | None, *, pausable: bool = False, **options: Any
    ) -> Callable[[H], H]:
        def register(handler: H) -> H:
            def add(registry: Registry) -> None:
                """Stored names come from the operator, whichever part has declared the handler."""
                names: dict[str, Any] = {"paused_by": registry.name + PAUSED if pausable else None}
                if mode == "reconcile":
                    names["children_finalizer"] = registry.name + REMOTE_CHILDREN
                if given.get("finalize") is not None and given["finalizer"] is None:
                    names["finalizer"] = f"{registry.name}/finalizer"
                registry.add_controller(declare(mode, handler, primary, **given | names))

            given = _listed(options)
            self._add(add)
            return handler

        return register


def _listed(options: dict[str, Any]) -> dict[str, Any]:
    """A part reads its options again for each operator, and a generator would be spent by then."""
    return {name: list(it) if isinstance(it, Iterator) else it for name, it in options.items()}


def _checked_finalizer(finalize: AnyHandler | None, finalizer: str | None) -> str | None:
    if finalizer is None:
        return None
    if finalize is None:
        raise ValueError("finalizer= only names the finalizer. Pass finalize= as well.")
    with contextlib.suppress(ValueError, TypeError):
        check_label_name(finalizer)
        # Plain words, such as "orphan", are Kubernetes' own.
        if "/" in finalizer or "." in finalizer:
            return finalizer
    raise ValueError(f"{finalizer!r} cannot name a finalizer. Write one like example.com/cleanup.")


def _kind(decorator: str, kind: Kind) -> Kind:
    if inspect.isfunction(kind):
        raise ValueError(f'Name the kind: write @app.{decorator}("widgets.example.com").')
    return kind
