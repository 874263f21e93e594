"""The objects that make the API server call the hooks, through a Service or at a URL."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from reconciler.declared import CONVERSION_PATH, HookSpec, HookType, OperatorSpec
from reconciler.kube.leases import OPERATOR_LABEL, operator_label
from reconciler.objects.resource import is_built_in
from reconciler.objects.selectors import label_selector, parse_labels
from reconciler.objects.values import Object
from reconciler.registration import names
from reconciler.registration.exemptions import match_conditions

_NAMESPACE_LABEL = "kubernetes.io/metadata.name"


class HookedKind(NamedTuple):
    """The kind that a hook is for."""

    group: str
    version: str  # "*" for a custom kind that is spelled without one.
    plural: str


@dataclass(frozen=True)
class Registration:
    """How one installation is reached, from which its configurations and conversions follow."""

    operator: OperatorSpec
    namespace: str  # The operator's own.
    url: str | None = None
    ca_bundle: str = ""  # In base64.
    watched: Sequence[str] = ()  # None of them stands for all.
    namespace_selector: str = ""

    @property
    def name(self) -> str:
        return names.configuration_name(self.operator.name, self.namespace, by_url=bool(self.url))

    def conversion(self) -> Object:
        """A CRD's `spec.conversion`."""
        webhook = {"conversionReviewVersions": ["v1"], "clientConfig": self._way(CONVERSION_PATH)}
        return {"strategy": "Webhook", "webhook": webhook}

    def configuration(self, type_: HookType, resolve: Callable[[str], HookedKind | None]) -> Object:
        """Without the hooks whose kinds are not known."""
        hooks = [hook for hook in self.operator.hooks if hook.type == type_]
        webhooks = [self._webhook(hook, kind) for hook in hooks if (kind := resolve(hook.kind))]
        resource = names.CONFIGURATIONS[type_]
        labels = {OPERATOR_LABEL: operator_label(self.operator.name)}
        return {
            "apiVersion": resource.api_version,
            "kind": resource.kind,
            "metadata": {"name": self.name, "labels": labels},
            **({"webhooks": webhooks} if webhooks else {}),
        }

    def _webhook(self, hook: HookSpec, kind: HookedKind) -> Object:
        rule = {
            "apiGroups": [kind.group],
            "apiVersions": [kind.version],
            "resources": [f"{kind.plural}/{hook.subresource}".rstrip("/")],
            "operations": list(hook.operations),
        }
        exempt = list(
            match_conditions(self.operator, self.namespace, hook, kind.group, kind.plural)
        )
        return {
            "name": names.webhook_name(self.operator.name, hook.name),
            "clientConfig": self._way(hook.path),
            "rules": [rule],
            "namespaceSelector": self._namespaces(kind),
            "objectSelector": label_selector(parse_labels(hook.labels)),
            "failurePolicy": hook.failure_policy,
            "timeoutSeconds": hook.timeout,
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
            **({"matchConditions": exempt} if exempt else {}),
            **({"reinvocationPolicy": "IfNeeded"} if hook.reinvoke else {}),
        }

    def _namespaces(self, kind: HookedKind) -> Object:
        requirements = [self.namespace_selector] if self.namespace_selector else []
        if self.watched:
            requirements.append(f"{_NAMESPACE_LABEL} in ({','.join(self.watched)})")
        if is_built_in(kind.group):
            # The operator needs the cluster's own parts, such as its network, in order to start.
            requirements.append(f"{_NAMESPACE_LABEL} notin (kube-system)")
        return label_selector(parse_labels(",".join(requirements)))

    def _way(self, path: str) -> Object:
        # A CRD whose bundle is empty or a placeholder is never established.
        trust = {"caBundle": self.ca_bundle} if self.ca_bundle else {}
        if self.url:
            return {"url": self.url + path, **trust}
        service = {"name": names.service_name(self.operator.name), "namespace": self.namespace}
        return {"service": service | {"path": path, "port": names.SERVICE_PORT}, **trust}
