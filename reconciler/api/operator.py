"""`Operator`: the controllers of one program."""

import contextlib
import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from reconciler.api.declaration import Declaration, declare, refuse_shared_ready, takes
from reconciler.api.permits import RbacRule, permit
from reconciler.api.values import Requeue
from reconciler.api.watch import Watch
from reconciler.objects.filters import Filter
from reconciler.objects.names import check_namespaces, check_operator_name
from reconciler.objects.selectors import check_label_name
from reconciler.objects.values import Scope
from reconciler.typed.conversion import Kind
from reconciler.wire import OperatorSpec

Result = Requeue | None
AnyHandler = Callable[[Any, Any], Result | Awaitable[Result]]
Lifespan = Callable[[], Iterator[Any] | AsyncIterator[Any]]
H = TypeVar("H", bound=AnyHandler)
L = TypeVar("L", bound=Lifespan)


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
            reads=reads,
            concurrency=concurrency,
            timeout=timeout,
            backoff=backoff,
        )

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
        _crds_of([*self._kinds(), added.kind])
        self._permits.append(added)

    def _spec(self) -> OperatorSpec:
        controllers = tuple(declaration.spec for declaration in self._declarations.values())
        return OperatorSpec(name=self.name, namespaces=self._namespaces, controllers=controllers)

    def _crds(self) -> list[dict[str, Any]]:
        return _crds_of(self._kinds())

    def _warnings(self) -> list[str]:
        """What is declared, but will not work as its author expects.

        Returned, not emitted: every worker imports the operator, and the user should be told once.
        """
        if all(isinstance(kind, str) for kind in self._kinds()):
            return []
        from reconciler.typed.schema.resources import warnings_of
        from reconciler.typed.spelling import path_warning

        warnings = warnings_of(self._kinds())
        for name, declaration in self._declarations.items():
            found = (path_warning(kind, text) for kind, text in declaration.paths)
            warnings += [f"Controller {name}: {warning}" for warning in found if warning]
        return list(dict.fromkeys(warnings))

    def _kinds(self) -> list[Kind]:
        declared = [kind for one in self._declarations.values() for kind in one.kinds]
        return declared + [one.kind for one in self._permits]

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
            _crds_of(self._kinds() + declaration.kinds)  # Now, so that a fault has a line number.
            self._declarations[name] = declaration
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


def _crds_of(kinds: list[Kind]) -> list[dict[str, Any]]:
    if all(isinstance(kind, str) for kind in kinds):
        return []  # Without loading the schema code into every worker.
    from reconciler.typed.schema.resources import crds_of

    return crds_of(kinds)


def _kind(decorator: str, kind: Kind) -> Kind:
    if inspect.isfunction(kind):
        raise ValueError(f'Name the kind: write @app.{decorator}("widgets.example.com").')
    return kind
