"""The kinds that Kubernetes itself serves, for when there is no cluster to ask."""

from collections.abc import Iterator

from reconciler.objects.catalog import ServedKind
from reconciler.objects.resource import ResourceType

# Kind[:short name...], then * if it is cluster-scoped and + if it has a status subresource.
_KINDS = {
    "v1": """Binding ComponentStatus:cs* ConfigMap:cm Endpoints:ep Event:ev LimitRange:limits
        Namespace:ns*+ Node:no*+ PersistentVolume:pv*+ PersistentVolumeClaim:pvc+ Pod:po+
        PodTemplate ReplicationController:rc+ ResourceQuota:quota+ Secret Service:svc+
        ServiceAccount:sa""",
    "admissionregistration.k8s.io/v1": """MutatingWebhookConfiguration* ValidatingAdmissionPolicy*+
        ValidatingAdmissionPolicyBinding* ValidatingWebhookConfiguration*""",
    "apiextensions.k8s.io/v1": "CustomResourceDefinition:crd:crds*+",
    "apiregistration.k8s.io/v1": "APIService*+",
    "apps/v1": """ControllerRevision DaemonSet:ds+ Deployment:deploy+ ReplicaSet:rs+
        StatefulSet:sts+""",
    "authentication.k8s.io/v1": "SelfSubjectReview* TokenReview*",
    "authorization.k8s.io/v1": """LocalSubjectAccessReview SelfSubjectAccessReview*
        SelfSubjectRulesReview* SubjectAccessReview*""",
    "autoscaling/v2": "HorizontalPodAutoscaler:hpa+",
    "batch/v1": "CronJob:cj+ Job+",
    "certificates.k8s.io/v1": "CertificateSigningRequest:csr*+",
    "coordination.k8s.io/v1": "Lease",
    "discovery.k8s.io/v1": "EndpointSlice",
    "events.k8s.io/v1": "Event:ev",
    "flowcontrol.apiserver.k8s.io/v1": "FlowSchema*+ PriorityLevelConfiguration*+",
    "networking.k8s.io/v1": """IPAddress:ip* Ingress:ing+ IngressClass* NetworkPolicy:netpol
        ServiceCIDR*+""",
    "node.k8s.io/v1": "RuntimeClass*",
    "policy/v1": "PodDisruptionBudget:pdb+",
    "rbac.authorization.k8s.io/v1": "ClusterRole* ClusterRoleBinding* Role RoleBinding",
    "resource.k8s.io/v1": "DeviceClass* ResourceClaim+ ResourceClaimTemplate ResourceSlice*",
    "scheduling.k8s.io/v1": "PriorityClass:pc*",
    "storage.k8s.io/v1": """CSIDriver* CSINode* CSIStorageCapacity StorageClass:sc*
        VolumeAttachment*+ VolumeAttributesClass:vac*""",
}
_SCALABLE = ("Deployment", "ReplicaSet", "ReplicationController", "StatefulSet")


def builtin_kinds() -> Iterator[ServedKind]:
    """Each kind in its preferred version, as discovery would describe it."""
    for api_version, words in _KINDS.items():
        group, _, version = api_version.rpartition("/")
        for word in words.split():
            kind, *short_names = word.rstrip("*+").split(":")
            plural = "endpoints" if kind == "Endpoints" else plural_of(kind)
            resource = ResourceType(
                group,
                version,
                plural,
                kind,
                "*" not in word,
                "+" in word,
                has_scale=kind in _SCALABLE,
            )
            yield ServedKind(resource, short_names=tuple(short_names))


def plural_of(kind: str) -> str:
    name = kind.lower()
    if name.endswith(("s", "x", "z", "ch", "sh")):
        return f"{name}es"
    is_ies = name.endswith("y") and not name.endswith(("ay", "ey", "oy", "uy"))
    return f"{name[:-1]}ies" if is_ies else f"{name}s"
