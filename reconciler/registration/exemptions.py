"""The requests that no hook may judge, since a refusal would block the operator or a deletion.

They are `matchConditions`, which the API server decides even while no replica runs.
"""

import json
from collections.abc import Collection, Iterator

from reconciler.declared import HookSpec, OperatorSpec
from reconciler.kube.leases import OPERATOR_LABEL, operator_label
from reconciler.objects.values import Object
from reconciler.registration import names

_BOOKKEEPING = ["finalizers", "ownerReferences", "managedFields", "resourceVersion", "generation"]
_MOST_OWNERS = 100  # Comparing more could use up the server's budget, which fails the request.

# What `reconciler manifests` prints and labels, and what Kubernetes makes of that.
_INSTALLED = {
    "": ("pods", "services", "endpoints", "serviceaccounts"),
    "apps": ("deployments", "replicasets"),
    "discovery.k8s.io": ("endpointslices",),
    "policy": ("poddisruptionbudgets",),
    "rbac.authorization.k8s.io": ("roles", "rolebindings", "clusterroles", "clusterrolebindings"),
}


def match_conditions(
    operator: OperatorSpec, namespace: str, hook: HookSpec, group: str, plural: str
) -> Iterator[Object]:
    if needed := _needed_to_start(operator, namespace, group, plural, hook.subresource):
        yield {"name": "not-needed-to-start", "expression": f"!({needed})"}
    if "UPDATE" in hook.operations and not hook.subresource:
        yield {"name": "not-only-releasing", "expression": f"!({_releasing(operator.finalizers)})"}


def only_releases(new: Object, old: Object, own_finalizers: Collection[str]) -> bool:
    """The same rule as `_releasing`, for a configuration or an API server that lacks it."""
    now, earlier = (obj.get("metadata") or {} for obj in (new, old))
    finalizers, had = (it.get("finalizers") or [] for it in (now, earlier))
    owners, had_owners = (it.get("ownerReferences") or [] for it in (now, earlier))
    if (finalizers, owners) == (had, had_owners) or set(finalizers) - {*had, *own_finalizers}:
        return False
    ignored = dict.fromkeys(_BOOKKEEPING)
    is_same = new | {"metadata": now | ignored} == old | {"metadata": earlier | ignored}
    return is_same and all(owner in had_owners for owner in owners)


def _releasing(own_finalizers: Collection[str]) -> str:
    finalizers, had, owners, had_owners = (
        f"(has({obj}.metadata.{field}) ? {obj}.metadata.{field} : [])"
        for field in ("finalizers", "ownerReferences")
        for obj in ("object", "oldObject")
    )
    return " && ".join(
        (
            "request.operation == 'UPDATE'",
            f"({finalizers} != {had} || {owners} != {had_owners})",
            f"size({owners}) + size({finalizers}) <= {_MOST_OWNERS}",
            f"{finalizers}.all(it, it in {had} || it in {json.dumps(sorted(own_finalizers))})",
            f"{owners}.all(it, it in {had_owners})",
            _same_but_for(["metadata"], "object", "oldObject"),
            _same_but_for(_BOOKKEEPING, "object.metadata", "oldObject.metadata"),
        )
    )


def _same_but_for(fields: list[str], new: str, old: str) -> str:
    is_ignored = f"key in {json.dumps(fields)}"
    return (
        f"{new}.all(key, {is_ignored} || (key in {old} && {new}[key] == {old}[key])) && "
        f"{old}.all(key, {is_ignored} || key in {new})"
    )


def _needed_to_start(
    operator: OperatorSpec, namespace: str, group: str, plural: str, subresource: str
) -> str | None:
    at_home = f"has(request.namespace) && request.namespace == {json.dumps(namespace)}"
    match group, plural, subresource:
        case "coordination.k8s.io", "leases", "":
            return _labelled(OPERATOR_LABEL, operator_label(operator.name))
        case "apiextensions.k8s.io", "customresourcedefinitions", _ if operator.converted:
            return _named(*operator.converted)
        case "", "namespaces", "":
            return f"request.operation == 'CREATE' && {_named(namespace)}"
        case "", "secrets", "":
            issuer = (
                "request.userInfo.username == 'system:serviceaccount:cert-manager:cert-manager'"
            )
            # Helm records a release there, and could else neither install nor remove the hook.
            release = "(has(request.name) && request.name.startsWith('sh.helm.release.v1.'))"
            own = _named(names.secret_name(operator.name))
            return f"{at_home} && ({own} || {issuer} || {release})"
        case "", "configmaps", "":  # Each Pod mounts it beside its token.
            return f"{at_home} && {_named('kube-root-ca.crt')}"
        case ("", "serviceaccounts", "token") | ("apps", "deployments", "scale"):
            return f"{at_home} && {_named(operator.name)}"
        case "", "pods", "binding":  # A Binding does not show the labels of its Pod.
            return f"{at_home} && request.name.startsWith({json.dumps(operator.name[:57])})"
        case _, _, "" | "status" if plural in _INSTALLED.get(group, ()):
            [(label, value)] = names.labels_of(operator.name).items()
            if plural.startswith("cluster"):
                return _named(names.role_name(operator.name, namespace))
            return f"{at_home} && {_labelled(label, value)}"
    return None


def _named(*any_of: str) -> str:
    return f"has(request.name) && request.name in {json.dumps(any_of)}"


def _labelled(label: str, value: str) -> str:
    """By the stored object, so that to add the label is no way past the hook."""
    metadata, key = "(oldObject == null ? object : oldObject).metadata", json.dumps(label)
    has_label = f"has({metadata}.labels) && {key} in {metadata}.labels"
    return f"{has_label} && {metadata}.labels[{key}] == {json.dumps(value)}"
