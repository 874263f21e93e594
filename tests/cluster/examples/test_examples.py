"""Each example, on its own manifests and generated RBAC, tested with the public plugin alone."""

import json

import pytest
import yaml
from support.paths import ROOT

from reconciler.testing import eventually

EXAMPLES = ROOT / "examples"


@pytest.fixture(scope="module", autouse=True)
def _crds(control_plane):
    control_plane.apply(sorted(EXAMPLES.glob("*/manifests/crd.yaml")))


@pytest.fixture
def run_example(kube, run_operator):
    """Apply an example's samples, by default in the test's namespace, and start its operator."""

    def run(name, **options):
        for sample in yaml.safe_load_all((EXAMPLES / name / "manifests/samples.yaml").read_text()):
            kube.apply(sample)
        return run_operator(EXAMPLES / name / f"{name}.py", rbac=True, **options)

    return run


def readiness(obj):
    return {one["type"]: one["status"] for one in obj["status"]["conditions"]}["Ready"]


def test_website_keeps_its_children_and_follows_their_status(kube, run_example):
    operator = run_example("website")
    eventually(lambda: readiness(kube.get("websites.example.org", "hello")) == "False")
    assert kube.get("configmaps", "hello")["data"] == {"index.html": "<h1>Hello</h1>"}

    # No Pod runs here, so the test plays the Deployment's controller.
    kube.patch_status("deployments", "hello", {"replicas": 2, "readyReplicas": 2})
    eventually(lambda: readiness(kube.get("websites.example.org", "hello")) == "True")
    assert kube.get("websites.example.org", "hello")["status"]["readyReplicas"] == 2

    kube.patch("websites.example.org", "hello", {"spec": {"html": "New"}})
    eventually(lambda: kube.get("configmaps", "hello")["data"] == {"index.html": "New"})

    deleted = kube.get("services", "hello")["metadata"]["uid"]
    kube.delete("services", "hello")
    eventually(lambda: kube.get("services", "hello")["metadata"]["uid"] != deleted)

    kube.delete("websites.example.org", "hello")
    eventually(lambda: not any(map(kube.list, ["configmaps", "deployments", "services"])))
    assert operator.stop() == 0


def test_gateway_table_follows_routes_and_services(kube, namespace, run_example):
    def table():
        return json.loads(kube.get("configmaps", "routing-table")["data"]["routes.json"])

    shop = {"example.org/shop": f"shop.{namespace}.svc:8080"}
    blog = {"blog.example.org/": f"blog.{namespace}.svc:80"}
    operator = run_example("gateway")
    assert eventually(table) == shop

    service = {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "blog"}}
    kube.create(service | {"spec": {"ports": [{"port": 80}]}})
    eventually(lambda: table() == shop | blog)

    kube.patch("services", "shop", {"spec": {"ports": [{"port": 9090}]}})
    eventually(lambda: table() == blog)

    kube.patch("configmaps", "routing-table", {"data": {"routes.json": "{}"}})
    eventually(lambda: table() == blog)

    kube.delete("routes.example.org", "blog")
    eventually(lambda: table() == {})
    assert operator.stop() == 0


def test_bundle_mends_drift_and_prunes_what_it_no_longer_lists(kube, run_example, ready_workloads):
    def change_resources(**operation):
        kube.patch("bundles.example.org", "cache", [operation])

    operator = run_example("bundles")
    eventually(lambda: readiness(kube.get("bundles.example.org", "cache")) == "True")

    kube.patch("deployments", "cache", {"spec": {"replicas": 5}})
    eventually(lambda: kube.get("deployments", "cache")["spec"]["replicas"] == 2)
    kube.patch("configmaps", "cache", {"data": {"megabytes": "1"}})
    eventually(lambda: kube.get("configmaps", "cache")["data"] == {"megabytes": "64"})
    kube.delete("configmaps", "cache")
    eventually(lambda: kube.get("configmaps", "cache"))

    change_resources(op="replace", path="/spec/resources/1/spec/replicas", value=-1)
    eventually(lambda: readiness(kube.get("bundles.example.org", "cache")) == "False")

    change_resources(op="remove", path="/spec/resources/1")
    eventually(lambda: readiness(kube.get("bundles.example.org", "cache")) == "True")
    assert kube.list("deployments") == []
    assert kube.get("configmaps", "cache")["data"] == {"megabytes": "64"}
    assert operator.stop() == 0


def test_tenants_decide_which_namespaces_are_labelled(kube, run_example):
    def tenant_of(namespace):
        metadata = kube.get("configmaps", "settings", namespace=namespace)["metadata"]
        return metadata.get("labels", {}).get("example.org/tenant")

    operator = run_example("tenants", scoped=False)
    eventually(lambda: tenant_of("acme-dev") == "acme")
    assert tenant_of("acme-prod") is None

    kube.patch("tenants.example.org", "acme", {"spec": {"namespaces": ["acme-dev", "acme-prod"]}})
    eventually(lambda: tenant_of("acme-prod") == "acme")

    # acme-prod passes to another tenant and is watched throughout. acme-dev leaves.
    tenant = {"apiVersion": "example.org/v1", "kind": "Tenant", "metadata": {"name": "zenith"}}
    kube.create(tenant | {"spec": {"namespaces": ["acme-prod"]}})
    kube.delete("tenants.example.org", "acme")
    eventually(lambda: tenant_of("acme-prod") == "zenith")
    operator.wait_for_log("Tenant namespaces: acme-prod")

    for namespace in ("acme-dev", "acme-prod"):
        kube.patch("configmaps", "settings", {"metadata": {"labels": None}}, namespace=namespace)
    eventually(lambda: tenant_of("acme-prod") == "zenith")
    assert tenant_of("acme-dev") is None
    assert operator.stop() == 0


def test_audit_prints_every_change_in_order(kube, namespace, run_example):
    operator = run_example("audit")
    operator.wait_for_log("FOUND")

    kube.patch("grants.example.org", "deploy-bot", {"spec": {"role": "admin"}})
    kube.patch("grants.example.org", "deploy-bot", {"metadata": {"labels": {"no": "change"}}})
    kube.patch("grants.example.org", "deploy-bot", {"spec": {"role": "viewer"}})
    kube.delete("grants.example.org", "deploy-bot")
    operator.wait_for_log("DELETED")
    assert operator.stop() == 0

    viewer, admin = ({"subject": "deploy-bot", "role": role} for role in ("viewer", "admin"))
    lines = [json.loads(line) for line in operator.log.splitlines() if line.startswith("{")]
    assert {line["grant"] for line in lines} == {f"{namespace}/deploy-bot"}
    assert [(line["action"], line["before"], line["after"]) for line in lines] == [
        ("FOUND", None, viewer),
        ("MODIFIED", viewer, admin),
        ("MODIFIED", admin, viewer),
        ("DELETED", viewer, None),
    ]
