"""ServiceAccounts with chosen permissions, for tests of what happens without the others."""

import json
from dataclasses import dataclass, field
from pathlib import Path

from reconciler.local.client import Client
from reconciler.testing import eventually

_RBAC = "rbac.authorization.k8s.io"


@dataclass
class Account:
    admin: Client
    name: str
    token: str = field(repr=False)
    kubeconfig: Path

    def grant(self, kind, verbs, *, cluster_wide=False, namespace=None, name=None):
        """Allow verbs on `plural[.group][/subresource]`, and return once that is in force."""
        admin = self.admin.in_namespace(namespace or self.admin.namespace)
        resource, slash, subresource = kind.partition("/")
        plural, _, group = resource.partition(".")
        role_kind = "ClusterRole" if cluster_wide else "Role"
        rule = {"apiGroups": [group], "resources": [plural + slash + subresource], "verbs": verbs}
        rule |= {"resourceNames": [name]} if name else {}
        common = {"apiVersion": f"{_RBAC}/v1", "metadata": {"generateName": f"{self.name}-"}}
        role = admin.create({**common, "kind": role_kind, "rules": [rule]})
        subject = {"kind": "ServiceAccount", "name": self.name, "namespace": self.admin.namespace}
        reference = {"apiGroup": _RBAC, "kind": role_kind, "name": role["metadata"]["name"]}
        admin.create(
            {**common, "kind": f"{role_kind}Binding", "subjects": [subject], "roleRef": reference}
        )
        action = {"group": group, "resource": plural, "subresource": subresource, "verb": verbs[0]}
        review = {
            "apiVersion": "authorization.k8s.io/v1",
            "kind": "SubjectAccessReview",
            "spec": {
                "user": f"system:serviceaccount:{self.admin.namespace}:{self.name}",
                "resourceAttributes": {
                    **action,
                    "name": name or "",
                    "namespace": "" if cluster_wide else admin.namespace,
                },
            },
        }
        eventually(lambda: self.admin.create(review)["status"]["allowed"])


def create_account_token(admin, name):
    admin.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}})
    path = f"/api/v1/namespaces/{admin.namespace}/serviceaccounts/{name}/token"
    return json.loads(admin.request("POST", path, {"spec": {}}))["status"]["token"]
