"""What `app.permit` records."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from reconciler.declared import OWN_NAMESPACE
from reconciler.objects.names import check_namespace
from reconciler.objects.values import Scope, check_scope, shown
from reconciler.typed.conversion import Kind, spelling_of

_VERBS = (
    *("get", "list", "watch", "create", "update", "patch", "delete", "deletecollection"),
    *("approve", "attest", "bind", "escalate", "impersonate", "sign", "use", "*"),
)


class RbacRule(NamedTuple):
    kind: Kind
    subresource: str
    verbs: tuple[str, ...]
    namespace: str | None
    scope: Scope | None


def permit(
    kind: Kind, verbs: Iterable[str], namespace: str | None, scope: Scope | None
) -> RbacRule:
    spelling, slash, subresource = spelling_of(kind).partition("/")
    if slash and not (spelling and re.fullmatch("[a-z]+", subresource)):
        raise ValueError(f"{kind!r} is no subresource. Write one like 'deployments.apps/scale'.")
    if isinstance(verbs, str) or not isinstance(verbs, Iterable):
        raise ValueError(f"permit takes a list of verbs like ['get'], not {shown(verbs)}.")
    listed = tuple(verbs)
    for verb in listed:
        if verb not in _VERBS:
            raise ValueError(
                f"{shown(verb)} is not a verb of RBAC. Choose from: {', '.join(_VERBS)}. "
                "ctx.apply needs create and patch."
            )
    if namespace not in (None, OWN_NAMESPACE):
        check_namespace(namespace)
    named = spelling if isinstance(kind, str) else kind
    scope = None if scope is None else check_scope(scope)
    return RbacRule(named, subresource, listed, namespace, scope)
