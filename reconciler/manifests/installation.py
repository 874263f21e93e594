"""Every object that runs an operator in a cluster, in the order to apply them."""

from hashlib import blake2b

from reconciler.api.operator import Operator
from reconciler.api.values import Object
from reconciler.manifests.rbac import Permissions

_USER = 65532  # A number, since the kubelet cannot tell whether a named user is root.


def installation(operator: Operator, target: str, image: str, namespace: str) -> list[Object]:
    labels = {"app.kubernetes.io/name": _label_value(operator.name)}
    metadata = {"name": operator.name, "namespace": namespace, "labels": labels}
    pod = _pod(operator.name, _container(target, image))
    deployment = {
        "replicas": 1,
        "strategy": {"type": "Recreate"},  # Two at once would run one key twice.
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": pod},
    }
    return [
        *operator._crds(),
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata},
        *Permissions(operator, namespace).objects(operator.name, labels),
        {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": deployment},
    ]


def _pod(account: str, container: Object) -> Object:
    return {
        "serviceAccountName": account,
        # A Service named "reconciler" would set RECONCILER_ variables, which are options.
        "enableServiceLinks": False,
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": _USER,
            "runAsGroup": _USER,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "containers": [container],
        "volumes": [{"name": "tmp", "emptyDir": {}}],
    }


def _container(target: str, image: str) -> Object:
    return {
        "name": "operator",
        "image": image,
        "command": ["reconciler"],
        "args": ["run", target.replace("$", "$$")],  # The kubelet expands $(NAME).
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
        "volumeMounts": [{"name": "tmp", "mountPath": "/tmp"}],
    }


def _label_value(name: str) -> str:
    if len(name) <= 63:
        return name
    return f"{name[:54]}-{blake2b(name.encode(), digest_size=4).hexdigest()}"
