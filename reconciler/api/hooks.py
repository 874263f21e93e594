"""Checking the arguments of `@app.validate` and `@app.mutate`."""

import re
from collections.abc import Callable, Sequence
from typing import Any, get_args

from reconciler import routes
from reconciler.api.declaration import check_function
from reconciler.api.watch import Watch, as_watches, watch_spec
from reconciler.declared import FailurePolicy, HookSpec, HookType, Operation, hook_label
from reconciler.objects.selectors import label_selector, parse_labels
from reconciler.objects.values import check_selector, shown
from reconciler.run.declarations import Hook
from reconciler.typed.conversion import Kind, spelling_of

LONGEST_TIMEOUT = 30  # The API server's.

# The operations in which each known subresource reaches a hook.
_SEEN_AS: dict[str | None, tuple[Operation, ...]] = {
    None: ("CREATE", "UPDATE", "DELETE"),
    "log": (),
    **dict.fromkeys(("attach", "exec", "portforward", "proxy"), ("CONNECT",)),
    **dict.fromkeys(("binding", "eviction", "token"), ("CREATE",)),
    **dict.fromkeys(
        ("approval", "ephemeralcontainers", "finalize", "resize", "scale", "status"), ("UPDATE",)
    ),
}
_WITHOUT_LABELS = (
    "attach",
    "exec",
    "portforward",
    "proxy",
    "binding",
    "eviction",
    "token",
    "scale",
)


def declare_hook(
    type_: HookType,
    handler: Callable[[Any, Any], Any],
    kind: Kind,
    others: Sequence[Hook],
    *,
    name: str | None,
    operations: Sequence[Operation],
    subresource: str | None,
    labels: str,
    failure_policy: FailurePolicy,
    timeout: int,
    reads: Sequence[Kind | Watch],
    reinvoke: bool = False,
) -> Hook:
    """Raises ValueError, naming the cure, for anything that could not work."""
    name = getattr(handler, "__name__", "") if name is None else name
    if not (isinstance(name, str) and re.fullmatch(r"[A-Za-z0-9_][-A-Za-z0-9_.]{0,62}", name)):
        raise ValueError(
            f"{shown(name)} cannot name a hook. Pass name= with up to 63 letters, digits, "
            "'_', '.' and '-'."
        )
    if any(hook_label(other.spec.name) == hook_label(name) for other in others):
        raise ValueError(f"Two hooks are named {name}. Rename one function, or pass name=.")
    try:
        check_function("A hook", handler, "review")
        label_selector(parse_labels(check_selector("labels", labels)))
        if failure_policy not in get_args(FailurePolicy):
            raise ValueError(f"failure_policy= is 'Fail' or 'Ignore', not {shown(failure_policy)}.")
        if timeout not in range(1, LONGEST_TIMEOUT + 1) or timeout is True:
            raise ValueError(f"timeout= takes whole seconds from 1 to {LONGEST_TIMEOUT}.")
        if subresource is not None and not re.fullmatch("[a-z]+", str(subresource)):
            raise ValueError(f"subresource= takes a name like 'status', not {shown(subresource)}.")
        if labels and subresource in _WITHOUT_LABELS:
            raise ValueError(
                f"labels= would never match, since a request for {subresource} does not bring the "
                "object's labels. Drop it, and read the object by review.name in the hook."
            )
        if type(reinvoke) is not bool:
            raise ValueError(f"reinvoke= is True or False, not {shown(reinvoke)}.")
        read = as_watches("reads", reads)
        # A `to=` is ignored, so that a controller and a hook can share one `Watch`.
        if any(watch.metadata_only for watch in read):
            raise ValueError("A hook cannot read from a metadata_only watch. Drop metadata_only.")
        spec = HookSpec(
            name=name,
            type=type_,
            kind=spelling_of(kind),
            operations=_checked_operations(type_, operations, subresource),
            subresource=subresource or "",
            labels=labels,
            failure_policy=failure_policy,
            timeout=int(timeout),
            reads=tuple(watch_spec(watch, routes.ToNothing()) for watch in read),
            reinvoke=reinvoke,
        )
    except ValueError as error:
        raise ValueError(f"Hook {name}: {error}") from None
    return Hook(spec, handler, kind, [kind, *(watch.kind for watch in read)])


def _checked_operations(
    type_: HookType, operations: Sequence[Operation], subresource: str | None
) -> tuple[Operation, ...]:
    known = get_args(Operation)
    possible = _SEEN_AS.get(subresource, known)
    if not possible:
        raise ValueError(f"The server calls no hook for a read, such as of {subresource}.")
    if possible == ("CONNECT",) and operations == ("CREATE", "UPDATE"):  # Those are the default.
        return possible
    is_list = isinstance(operations, list | tuple) and operations
    if not (is_list and all(one in known for one in operations)):
        raise ValueError(f"operations= takes a list of some of these: {', '.join(known)}.")
    if type_ == "mutate" and "DELETE" in operations:
        raise ValueError("A deletion has no object to change. Use @app.validate for DELETE.")
    if set(possible).isdisjoint(operations):
        raise ValueError(
            f"It would never be called: {subresource or 'the object itself'} comes only in "
            f"{' or '.join(possible)}. Change operations= or subresource=."
        )
    return tuple(dict.fromkeys(operations))
