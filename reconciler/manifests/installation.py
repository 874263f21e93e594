"""Every object that runs an operator in a cluster, in the order to apply them."""

from collections.abc import Sequence

from reconciler.api.operator import Operator, registry_of
from reconciler.errors import SetupError
from reconciler.kube.leases import verbs_needed
from reconciler.manifests import webhooks
from reconciler.manifests.kinds import GroupResource
from reconciler.manifests.rbac import Permissions
from reconciler.objects.values import Object
from reconciler.registration.names import PORT, labels_of

USER = 65532  # A number, since the kubelet cannot tell whether a named user is root.
# These are the defaults. Left to the server, they would outlive a change to Recreate, and block it.
ROLLING = {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": "25%", "maxUnavailable": "25%"}}
_METRICS_PORT = 8080
_PROBE_PORT = 8081
_LEASE_FLAGS = {None: "--no-leader-elect", 1: "--leader-elect"}
_NAMESPACES = GroupResource("", "namespaces", namespaced=False, has_status=True)
_LEASES = GroupResource("coordination.k8s.io", "leases", namespaced=True, has_status=False)


def installation(
    operator: Operator,
    target: str,
    image: str,
    namespace: str,
    shards: int | None,
    *,
    crds: bool = True,
    user: int | None = USER,
    by_namespace: bool = False,
    by_cluster: bool = False,
    is_by_default: bool = False,
    watched: Sequence[str] | None = None,
) -> list[Object]:
    """`shards` is 1 for leader election, and None for no Lease. No `user` is the image's.

    `is_by_default` says that nobody has asked for the Lease, and so nobody for a standby.
    `watched` takes the place of the operator's own namespaces, as --namespace does.
    """
    for controller in registry_of(operator).spec().controllers:
        controller.check_shards(shards or 1, by_namespace, by_cluster)
    watched = watched or registry_of(operator).namespaces or ()
    permissions = Permissions(operator, namespace, watched)
    if shards:
        permissions.allow(_LEASES, verbs_needed(shards), namespace)
    if by_namespace and not watched:
        permissions.allow(_NAMESPACES, ["list", "watch"])
    labels, has_hooks = labels_of(operator.name), bool(registry_of(operator).spec().webhook_paths)
    if has_hooks:
        webhooks.allow_webhooks(permissions, operator, namespace)
    metadata = {"name": operator.name, "namespace": namespace, "labels": labels}
    has_standby = bool(shards) and (has_hooks or not is_by_default)
    container = _container(target, image, has_hooks)
    if not is_by_default:
        container["args"].append(_LEASE_FLAGS.get(shards, f"--replica-shards={shards}"))
    container["args"] += ["--shard-by=namespace"] * by_namespace + [
        "--shard-by=cluster"
    ] * by_cluster
    pod = {
        "serviceAccountName": operator.name,
        # A Service named "reconciler" would set RECONCILER_ variables, which are options.
        "enableServiceLinks": False,
        "securityContext": {
            "runAsNonRoot": True,
            **({"runAsUser": user, "runAsGroup": user} if user else {}),
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "containers": [container],
        "volumes": [{"name": "tmp", "emptyDir": {}}],
    }
    needs_two = has_hooks and has_standby  # While neither runs, requests are refused.
    pod |= webhooks.spread(labels) if needs_two else {}
    scraping = {"prometheus.io/scrape": "true", "prometheus.io/port": str(_METRICS_PORT)}
    spec = {
        "replicas": 2 if has_standby else 1,
        # A lone replica may replace one that had no Lease, and the two would run a key at once.
        "strategy": ROLLING if has_standby else {"type": "Recreate"},
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels, "annotations": scraping}, "spec": pod},
    }
    objects = [
        *(registry_of(operator).crds(namespace) if crds else ()),
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata},
        *permissions.objects(operator.name, labels),
        *([webhooks.service(operator.name, namespace, labels)] if has_hooks else ()),
        {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec},
        *([webhooks.disruption_budget(metadata)] if needs_two else ()),
    ]
    # Even without hooks, since only an empty configuration takes out the last one that was dropped.
    # Someone who installs only into namespaces may have no right to make one.
    if any("namespace" not in one["metadata"] for one in objects):
        objects += webhooks.configurations(operator, namespace, watched)  # Last, to refuse nothing.
    return objects


def member_grants(operator: Operator, namespace: str) -> list[Object]:
    """An account for the operator in a member cluster, with the rights that it needs there."""
    if not registry_of(operator).spec().cluster_sets:
        raise SetupError(
            f"Operator {operator.name} has no clusters=, and so no members. Drop --member."
        )
    labels = labels_of(operator.name)
    metadata = {"name": operator.name, "namespace": namespace, "labels": labels}
    watched = registry_of(operator).namespaces or ()
    rights = Permissions(operator, namespace, watched, in_member=True).objects(
        operator.name, labels
    )
    return [{"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}, *rights]


def _container(target: str, image: str, has_hooks: bool) -> Object:
    arguments = [
        "run",
        target.replace("$", "$$"),  # The kubelet expands $(NAME).
        f"--metrics-bind-address=:{_METRICS_PORT}",
        f"--health-probe-bind-address=:{_PROBE_PORT}",
    ]
    return {
        "name": "operator",
        "image": image,
        "command": ["reconciler"],
        "args": arguments,
        "ports": [
            {"name": "metrics", "containerPort": _METRICS_PORT},
            {"name": "probes", "containerPort": _PROBE_PORT},
            *([{"name": webhooks.PORT_NAME, "containerPort": PORT}] if has_hooks else ()),
        ],
        # Without requests, a Pod is the first to be evicted and the last to get the CPU.
        "resources": {"requests": {"cpu": "50m", "memory": "128Mi" if has_hooks else "96Mi"}},
        "livenessProbe": _probe("/healthz", period=20),
        "readinessProbe": _probe("/readyz/webhooks" if has_hooks else "/readyz", period=5),
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
        "volumeMounts": [{"name": "tmp", "mountPath": "/tmp"}],
    }


def _probe(path: str, *, period: int) -> Object:
    # A pod that its workers hold at its CPU limit is throttled as a whole.
    request = {"path": path, "port": "probes"}
    return {"httpGet": request, "periodSeconds": period, "timeoutSeconds": 5}
