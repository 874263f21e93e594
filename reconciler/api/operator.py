"""`Operator`: the controllers of one program."""

import contextlib
import inspect
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar, overload

from reconciler.api.declaration import Declaration, declare, refuse_shared_ready, takes
from reconciler.api.permits import RbacRule, permit
from reconciler.api.script import modules_being_run, run_as_script
from reconciler.api.values import Requeue
from reconciler.api.watch import Watch
from reconciler.declared import FailurePolicy, HookType, Operation, OperatorSpec
from reconciler.objects.filters import Filter
from reconciler.objects.names import check_namespaces, check_operator_name
from reconciler.objects.selectors import check_label_name
from reconciler.objects.values import Scope
from reconciler.typed.conversion import Kind
from reconciler.typed.structs import Resource

if TYPE_CHECKING:
    from reconciler.api.hooks import Hook
    from reconciler.typed.versions.crd_versions import Versions

Result = Requeue | None
AnyHandler = Callable[[Any, Any], Result | Awaitable[Result]]
Lifespan = Callable[[], Iterator[Any] | AsyncIterator[Any]]
H = TypeVar("H", bound=AnyHandler)
L = TypeVar("L", bound=Lifespan)
T = TypeVar("T", bound=Callable[[Any], Result | Awaitable[Result]])
K = TypeVar("K", bound=Callable[[Any, Any], Awaitable[None] | None])
A = TypeVar("A", bound=Resource)
B = TypeVar("B", bound=Resource)


class Operator:
    """The name also names the field manager, the Leases and the finalizer.

    `namespaces=None` watches all of them, and `[]` none yet. Flags override it.
    """

    def __init__(self, name: str, namespaces: Iterable[str] | None = None) -> None:
        self.name = check_operator_name(name)
        self._namespaces = None if namespaces is None else tuple(check_namespaces(namespaces))
        self._declarations: dict[str, Declaration] = {}
        self._permits: list[RbacRule] = []
        self._lifespan: Lifespan | None = None
        self._hooks: list[Hook] = []
        self._modules: dict[str, None] = {}  # Those whose import has declared something.
        self._converters: dict[tuple[type[Resource], type[Resource]], Callable[[Any], Any]] = {}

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
            Watch(_kind("reconcile", kind), labels=labels, fields=fields, on=on),
            name=name,
            owns=owns,
            watches=watches,
            reads=reads,
            finalize=finalize,
            ready=ready,
            group=group,
            finalizer=self._finalizer_name(finalize, finalizer),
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
            Watch(_kind("events", kind), labels=labels, fields=fields),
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
    ) -> Callable[[H], H]:
        """Keep one `handler(obj, ctx)` running for each object. It must end on `ctx.stopping`."""
        primary = Watch(_kind("daemon", kind), labels=labels, fields=fields, on=on)
        return self._decorator("daemon", primary, name=name, reads=reads)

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

    def run(self, argv: Sequence[str] | None = None) -> None:
        """Become `reconciler run` on this file. It does nothing while the file is imported."""
        if set(modules_being_run()) <= {"__main__"}:
            run_as_script(self, self._spec(), self._modules, argv)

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
        from reconciler.api.versions import check_conversion

        def register(function: Callable[[A], B]) -> Callable[[A], B]:
            check_conversion(source, target, function, self._converters)
            _check_together([*self._kinds(), source, target])
            self._converters[source, target] = function
            self._note_module()
            return function

        return register

    def lifespan(self, function: L) -> L:
        """Run a generator once in each worker. What it yields is `ctx.state`."""
        is_generator = inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function)
        if not is_generator or not takes(function, arguments=0):
            raise ValueError(
                "@app.lifespan needs a function without arguments that sets up, "
                "yields the state once, and then tears down."
            )
        if self._lifespan is not None:
            raise ValueError(f"Operator {self.name} already has a lifespan. Merge the two.")
        self._lifespan = function
        self._note_module()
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

        A subresource is spelled `pods/log`. `scope` states what only a cluster could tell.
        """
        added = permit(kind, verbs, namespace, scope)
        _check_together([*self._kinds(), added.kind])
        self._permits.append(added)

    def _note_module(self) -> None:
        self._modules |= dict.fromkeys(modules_being_run()[:1])

    def _spec(self) -> OperatorSpec:
        controllers = tuple(declaration.spec for declaration in self._declarations.values())
        versions = self._versions() if self._converters else {}
        return OperatorSpec(
            name=self.name,
            namespaces=self._namespaces,
            controllers=controllers,
            hooks=tuple(hook.spec for hook in self._hooks),
            converted=tuple(name for name, one in versions.items() if one.functions),
        )

    def _versions(self) -> "dict[str, Versions]":
        """By CRD. Raises ValueError for a gap, which shows only once everything is declared."""
        if not any(hasattr(kind, "_definition") for kind in self._kinds()):
            return {}  # Without loading the schema code into every worker.
        from reconciler.api.versions import check_served
        from reconciler.typed.versions.crd_versions import versions_of

        check_served(kind for one in self._users_of_kinds() for kind in one.kinds)
        return versions_of(self._kinds(), self._converters, self._ready_types)

    def _crds(self, namespace: str = "default") -> list[dict[str, Any]]:
        """`namespace` is the operator's own, where the server finds its conversions."""
        if not (found := self._versions()):
            return []
        from reconciler.api.versions import crd_of

        return [crd_of(one, self._spec(), namespace) for one in found.values()]

    def _ready_types(self, crd: str) -> list[str]:
        """A kind that is spelled as text counts if it is spelled by its plural."""
        plural, _, group = crd.partition(".")
        spelled = re.compile(rf"{plural}((\.v\w+)?\.{re.escape(group)})?")
        specs = (one.spec for one in self._declarations.values())
        return [
            it.ready
            for it in specs
            if it.ready and it.primary and spelled.fullmatch(it.primary.kind)
        ]

    def _warnings(self) -> list[str]:
        """What is declared, but will not work as its author expects.

        Returned, not emitted: every worker imports the operator, and the user should be told once.
        """
        if all(isinstance(kind, str) for kind in self._kinds()):
            return []
        from reconciler.typed.schema.resources import warnings_of

        return warnings_of(self._kinds())

    def _kinds(self) -> list[Kind]:
        declared = [kind for one in self._users_of_kinds() for kind in one.kinds]
        converted = [cls for pair in self._converters for cls in pair]
        return [*declared, *converted, *(one.kind for one in self._permits)]

    def _users_of_kinds(self) -> "list[Declaration | Hook]":
        return [*self._declarations.values(), *self._hooks]

    def _hook(self, type_: HookType, kind: Kind, **options: Any) -> Callable[[K], K]:
        from reconciler.api.hooks import declare_hook

        _kind(type_, kind)

        def register(handler: K) -> K:
            hook = declare_hook(type_, handler, kind, self._hooks, **options)
            _check_together(self._kinds() + hook.kinds)
            self._hooks.append(hook)
            self._note_module()
            return handler

        return register

    def _decorator(self, mode: Any, primary: Watch | None, **options: Any) -> Callable[[H], H]:
        def register(handler: H) -> H:
            declaration = declare(mode, handler, primary, **options)
            name = declaration.spec.name
            if name in self._declarations:
                raise ValueError(
                    f"Two controllers are named {name}. Rename one function, or pass name=."
                )
            for other in self._declarations.values():
                refuse_shared_ready(other.spec, declaration.spec)
            _check_together(self._kinds() + declaration.kinds)
            self._declarations[name] = declaration
            self._note_module()
            return handler

        return register

    def _finalizer_name(self, finalize: AnyHandler | None, finalizer: str | None) -> str | None:
        if finalize is None:
            if finalizer is not None:
                raise ValueError("finalizer= only names the finalizer. Pass finalize= as well.")
            return None
        if finalizer is None:
            return f"{self.name}/finalizer"
        with contextlib.suppress(ValueError, TypeError):
            check_label_name(finalizer)
            # Plain words, such as "orphan", are Kubernetes' own.
            if "/" in finalizer or "." in finalizer:
                return finalizer
        raise ValueError(
            f"{finalizer!r} cannot name a finalizer. Write one like example.com/cleanup."
        )


def _check_together(kinds: list[Kind]) -> None:
    """At each declaration, so that a fault has a line number."""
    if not all(isinstance(kind, str) for kind in kinds):
        from reconciler.typed.schema.resources import check_together

        check_together(kinds)


def _kind(decorator: str, kind: Kind) -> Kind:
    if inspect.isfunction(kind):
        raise ValueError(f'Name the kind: write @app.{decorator}("widgets.example.com").')
    return kind
