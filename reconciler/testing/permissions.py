"""`run_operator(rbac=True)`: an account with only what `reconciler manifests` grants."""

import contextlib
import json
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

import yaml

from reconciler.errors import ApiError
from reconciler.local.client import Client
from reconciler.objects.values import Object
from reconciler.registration.names import CONFIGURATIONS, configuration_name
from reconciler.testing.process import environment_with
from reconciler.testing.waiting import eventually


@contextlib.contextmanager
def generated_account(
    admin: Client,
    admin_kubeconfig: Path,
    folder: Path,
    target: str | Path,
    flags: Sequence[object],
    env: Mapping[str, str] | None,
) -> Iterator[Path]:
    """Gives its kubeconfig. The operator counts as installed in the client's namespace."""
    printed = _manifests(target, admin.namespace, _lease_flags(flags, env or {}), env)
    rights = [one for one in printed if one["kind"].endswith(("Account", "Role", "RoleBinding"))]
    for role in rights:
        if role["kind"] == "ClusterRole" and any(one["kind"] == "Service" for one in printed):
            role["rules"].append(_to_register_by_url(rights[0]["metadata"]))
    account, *grants = map(admin.apply, rights)
    name = account["metadata"]["name"]
    try:
        for role in grants:
            if "rules" in role:
                _wait_until_granted(admin, name, role)
        url = f"/api/v1/namespaces/{admin.namespace}/serviceaccounts/{name}/token"
        token = json.loads(admin.request("POST", url, {"spec": {}}))["status"]["token"]
        config = json.loads(admin_kubeconfig.read_text())
        config["users"][0]["user"] = {"token": token}
        config["contexts"][0]["context"]["namespace"] = admin.namespace
        path = folder / "kubeconfig"
        path.touch(mode=0o600)
        path.write_text(json.dumps(config))
        yield path
    finally:
        for grant in grants:  # Some lie outside the test's namespace.
            metadata = grant["metadata"]
            with contextlib.suppress(ApiError):
                admin.delete(grant["kind"], metadata["name"], namespace=metadata.get("namespace"))


def _to_register_by_url(account: Object) -> Object:
    """The one right that an operator in a cluster does not need."""
    name = configuration_name(account["name"], account["namespace"], by_url=True)
    return {
        "apiGroups": [CONFIGURATIONS["mutate"].group],
        "resources": [resource.plural for resource in CONFIGURATIONS.values()],
        "resourceNames": [name],
        "verbs": ["get", "create", "patch", "delete"],
    }


def _manifests(
    target: str | Path, namespace: str, flags: list[str], env: Mapping[str, str] | None
) -> list[Object]:
    """In a process of its own, which imports the operator as a worker would."""
    options = ["--image=unused", "--no-crds", f"--namespace={namespace}", *flags]
    done = subprocess.run(
        [sys.executable, "-P", "-m", "reconciler", "manifests", str(target), *options],
        env=environment_with(env),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise AssertionError(f"`reconciler manifests {target}` failed. {done.stderr.strip()}")
    return list(yaml.safe_load_all(done.stdout))


def _lease_flags(flags: Sequence[object], env: Mapping[str, str]) -> list[str]:
    names = {str(flag).partition("=")[0] for flag in flags}
    if "--replica-shards" in names or env.get("RECONCILER_REPLICA_SHARDS"):
        words = " ".join(map(str, flags)).replace("=", " ")
        given = (it for it in ("namespace", "cluster") if f"--shard-by {it}" in words)
        mode = next(given, env.get("RECONCILER_SHARD_BY"))
        return ["--replica-shards=2", f"--shard-by={mode or 'key'}"]  # Any number needs the same.
    return ["--leader-elect"] * ("--leader-elect" in names)  # The command reads the variable.


def _wait_until_granted(admin: Client, account: str, role: Object) -> None:
    """The server learns of roles through a watch of its own, which may lag."""
    for rule in role["rules"]:
        resource, _, subresource = rule["resources"][0].partition("/")
        action = {"group": rule["apiGroups"][0], "resource": resource, "subresource": subresource}
        action |= {"verb": rule["verbs"][0], "namespace": role["metadata"].get("namespace", "")}
        action["name"] = rule.get("resourceNames", [""])[0]
        spec = {
            "user": f"system:serviceaccount:{admin.namespace}:{account}",
            "resourceAttributes": action,
        }
        review = {"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview"}
        eventually(partial(_is_allowed, admin, review | {"spec": spec}))


def _is_allowed(admin: Client, review: Object) -> bool:
    return bool(admin.create(review)["status"]["allowed"])
