"""What an installation has more if the operator has hooks or conversions."""

from collections.abc import Iterator, Sequence

from reconciler.api.operator import Operator, registry_of
from reconciler.manifests.kinds import DeclaredKinds, GroupResource
from reconciler.manifests.rbac import Permissions
from reconciler.objects.resource import ResourceType
from reconciler.objects.values import Object
from reconciler.registration import names
from reconciler.registration.configurations import HookedKind, Registration

PORT_NAME = "webhooks"


def allow_webhooks(permissions: Permissions, operator: Operator, namespace: str) -> None:
    """Each right is for one object."""

    def allow(resource: ResourceType, verbs: list[str], name: str) -> None:
        kind = GroupResource(resource.group, resource.plural, resource.namespaced, False)
        permissions.allow(kind, verbs, namespace, name=name)

    spec = registry_of(operator).spec()
    allow(names.SECRETS, ["get", "create", "patch"], names.secret_name(spec.name))
    for hook in spec.hooks:
        configuration = names.configuration_name(spec.name, namespace)
        allow(names.CONFIGURATIONS[hook.type], ["get", "patch"], configuration)
    for crd in spec.converted:
        allow(names.CRDS, ["get", "patch"], crd)


def service(operator: str, namespace: str, labels: dict[str, str]) -> Object:
    metadata = {"name": names.service_name(operator), "namespace": namespace, "labels": labels}
    port = {"name": PORT_NAME, "port": names.SERVICE_PORT, "targetPort": PORT_NAME}
    spec = {"selector": labels, "ports": [port]}
    return {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec}


def spread(labels: dict[str, str]) -> Object:
    """For a Pod's spec. On a cluster of one node, both replicas run all the same."""
    term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": labels}}
    apart = [{"weight": 100, "podAffinityTerm": term}]
    return {
        "affinity": {"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": apart}}
    }


def disruption_budget(metadata: Object) -> Object:
    spec = {
        "maxUnavailable": 1,
        "selector": {"matchLabels": metadata["labels"]},
        "unhealthyPodEvictionPolicy": "AlwaysAllow",  # Or a broken release would block each drain.
    }
    head = {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget"}
    return head | {"metadata": metadata, "spec": spec}


def configurations(operator: Operator, namespace: str, watched: Sequence[str]) -> Iterator[Object]:
    kinds, spec = DeclaredKinds(operator), registry_of(operator).spec()

    def resolve(spelling: str) -> HookedKind:
        kind = kinds.resolve(spelling)
        return HookedKind(kind.group, kinds.version_of(spelling), kind.plural)

    registration = Registration(spec, namespace, watched=watched)
    for type_ in names.CONFIGURATIONS:
        yield registration.configuration(type_, resolve)
