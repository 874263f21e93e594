"""What `reconciler manifests` prints, on the real API server."""

import json

import msgspec
import pytest
import yaml
from support.command import run_command
from support.paths import ROOT

from reconciler.kube.discovery import discover_sync
from reconciler.objects.builtin_kinds import builtin_kinds
from reconciler.objects.resource import is_built_in
from reconciler.testing import eventually

EXAMPLE = ROOT / "examples/typed/website.py"


def test_the_table_of_built_in_kinds_agrees_with_discovery(control_plane):
    catalog = discover_sync(control_plane.client._connection.http)
    preferred = {}
    for entry in catalog.entries:
        if "." not in entry.type.group or entry.type.group.endswith(".k8s.io"):
            without_verbs = msgspec.structs.replace(entry.type, can_watch=True)
            preferred.setdefault(entry.type.name, (without_verbs, entry.short_names))
    assert {(one.type, one.short_names) for one in builtin_kinds()} == set(preferred.values())
    assert all(is_built_in(resource.group) for resource, _ in preferred.values())


@pytest.mark.parametrize(
    ("fixed", "replicas"),
    [(False, []), (True, ["--leader-elect"]), (True, ["--replica-shards=2"])],
    ids=["cluster-role", "roles-and-a-leader", "roles-and-shards"],
)
def test_the_example_runs_under_its_generated_rbac_alone(
    fixed, replicas, control_plane, kube, kubectl, namespace, run_operator, tmp_path
):
    source = EXAMPLE.read_text()
    if fixed:
        source = source.replace('Operator("websites")', f'Operator("websites", ["{namespace}"])')
    (tmp_path / "website.py").write_text(source)
    arguments = ["website.py", "--image", "example.com/websites:1", "-n", namespace, *replicas]
    printed = run_command("manifests", *arguments, cwd=tmp_path).stdout
    role = "Role" if fixed else "ClusterRole"
    objects = list(yaml.safe_load_all(printed))
    assert [obj["kind"] for obj in objects] == [
        *("CustomResourceDefinition", "ServiceAccount", role, f"{role}Binding"),
        *(() if fixed else ("Role", "RoleBinding")),  # For the Lease.
        *("Deployment", "MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"),
    ]

    # The server warns of a Deployment whose Pods fall short of this standard.
    labels = {"pod-security.kubernetes.io/warn": "restricted"}
    kube.patch("namespaces", namespace, {"metadata": {"labels": labels}})
    kubectl("apply", "--warnings-as-errors", "-f", "-", input=printed)
    eventually(lambda: kube.serves("websites.typed.example.com"))
    pod = kube.get("deployments.apps", "websites")["spec"]["template"]["spec"]
    [container] = pod["containers"]
    assert container["command"] + container["args"][:2] == ["reconciler", "run", "website.py"]
    ports = {port["name"]: port["containerPort"] for port in container["ports"]}
    probes = [container[f"{name}Probe"]["httpGet"] for name in ("liveness", "readiness")]
    assert [(probe["path"], ports[probe["port"]]) for probe in probes] == [
        ("/healthz", 8081),
        ("/readyz", 8081),
    ]
    assert container["args"][2:] == [
        f"--metrics-bind-address=:{ports['metrics']}",
        "--health-probe-bind-address=:8081",
        *replicas,
    ]
    assert container["securityContext"]["readOnlyRootFilesystem"]

    path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{pod['serviceAccountName']}/token"
    token = json.loads(kube.request("POST", path, {"spec": {}}))["status"]["token"]
    kubeconfig = control_plane.kubeconfig_for({"token": token}, namespace)
    operator = run_operator(tmp_path / "website.py", *replicas, kubeconfig=kubeconfig, scoped=False)
    kind = "websites.typed.example.com"
    type_ = {"apiVersion": "typed.example.com/v1", "kind": "Website"}
    kube.create({**type_, "metadata": {"name": "a"}, "spec": {"hostName": "a.test"}})
    status = eventually(lambda: kube.get(kind, "a")["status"], timeout=60)
    assert status["url"] == "https://a.test" and status["conditions"][0]["status"] == "True"
    assert kube.get("configmaps", "a")["data"] == {"index.html": "<h1>Hello</h1>"}

    kube.patch(kind, "a", {"spec": {"html": "new"}})
    eventually(lambda: kube.get("configmaps", "a")["data"] == {"index.html": "new"})
    eventually(lambda: kube.list("events.events.k8s.io")[0]["series"]["count"] >= 2)
    kube.delete(kind, "a")
    eventually(lambda: not kube.list(kind))
    assert operator.stop() == 0
    assert "a.test is no longer served" in operator.log
    assert ("Released Lease" in operator.log) == bool(replicas)
    assert not any(lease["spec"].get("holderIdentity") for lease in kube.list("leases"))
    assert "forbidden" not in operator.log.lower()


@pytest.mark.parametrize("name", ["backups", "cron", "secret_copies", "sidecar", "uptime"])
def test_the_server_accepts_all_that_is_printed_for_an_example(name, kubectl, namespace):
    arguments = [f"{name}.py", "--image=a", "--leader-elect", "-n", namespace]
    printed = run_command("manifests", *arguments, cwd=ROOT / "examples" / name).stdout
    said = kubectl("apply", "--namespace=", "--dry-run=server", "-f", "-", input=printed)
    assert said.count("(server dry run)") == len(list(yaml.safe_load_all(printed)))
