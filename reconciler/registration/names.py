"""The names of what webhooks leave in a cluster. Installations depend on them: none may change."""

import re
from hashlib import blake2b, sha256

from reconciler.declared import HookType, hook_label
from reconciler.objects.resource import ResourceType

PORT = 9443
SERVICE_PORT = 443
BY_URL = "by-url."

_GROUP = "admissionregistration.k8s.io"
CONFIGURATIONS: dict[HookType, ResourceType] = {
    "mutate": ResourceType(
        _GROUP, "v1", "mutatingwebhookconfigurations", "MutatingWebhookConfiguration", False
    ),
    "validate": ResourceType(
        _GROUP, "v1", "validatingwebhookconfigurations", "ValidatingWebhookConfiguration", False
    ),
}
CRDS = ResourceType(
    "apiextensions.k8s.io", "v1", "customresourcedefinitions", "CustomResourceDefinition", False
)
SECRETS = ResourceType("", "v1", "secrets", "Secret", True)
SERVICES = ResourceType("", "v1", "services", "Service", True)


def labels_of(operator: str) -> dict[str, str]:
    """Those of every generated object. The Service selects its Pods by them."""
    if len(operator) > 63:
        operator = f"{operator[:54]}-{blake2b(operator.encode(), digest_size=4).hexdigest()}"
    return {"app.kubernetes.io/name": operator}


def role_name(operator: str, namespace: str) -> str:
    """Unique to an installation: an operator named "admin" must not replace that ClusterRole."""
    return f"reconciler:{namespace}:{operator}"


def secret_name(operator: str) -> str:
    return f"{operator}-webhook-tls"


def service_name(operator: str) -> str:
    """A Service's name is shorter than an operator's may be, and has no dot or leading digit."""
    if re.fullmatch(r"[a-z][-a-z0-9]{0,53}", operator):
        return f"{operator}-webhooks"
    return f"webhooks-{sha256(operator.encode()).hexdigest()[:16]}"


def configuration_name(operator: str, namespace: str, *, by_url: bool = False) -> str:
    """One by URL has its own, so that a developer's stop cannot remove an installation's hooks."""
    return f"{BY_URL * by_url}{operator}.{namespace}"


def webhook_name(operator: str, hook: str) -> str:
    """What kubectl shows with a denial. The server wants a domain of three parts or more."""
    return f"{hook_label(hook)}.{operator}.hook"
