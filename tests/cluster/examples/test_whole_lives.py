"""The two examples that prune and report readiness, under their generated RBAC alone."""

import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest
from kubernetes.client import V1Job, V1Namespace, V1ObjectMeta, V1Secret
from support.paths import ROOT

from reconciler.testing import eventually

COPIES = ROOT / "examples/secret_copies/secret_copies.py"
CRON = ROOT / "examples/cron/cron.py"


@pytest.fixture
def kubectl(control_plane, namespace):
    def run(*arguments, input=None):
        command = [
            control_plane.kubectl,
            f"--kubeconfig={control_plane.kubeconfig}",
            "-n",
            namespace,
        ]
        done = subprocess.run([*command, *arguments], input=input, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


@pytest.fixture
def start(kubectl, kube, run_operator):
    def start(example, kind, **options):
        command = [sys.executable, "-m", "reconciler", "manifests", example, "--crds"]
        kubectl("apply", "-f", "-", input=subprocess.check_output(command, text=True))
        eventually(lambda: kube.serves(kind))
        return run_operator(example, rbac=True, **options)

    return start


def ready_of(obj):
    ready = obj["status"]["conditions"][0]
    return ready["status"], ready["reason"]


def test_a_secret_follows_the_labels_of_namespaces(start, kube, kubectl):
    kind, name = "secretcopies.copies.example.com", kube.namespace
    operator = start(COPIES, kind, scoped=False)

    def copies():
        found = kube.list(V1Secret, namespace="", fields=f"metadata.name={name}")
        return {
            one.metadata.namespace: one.data["key"]
            for one in found
            if one.metadata.owner_references
        }

    first, second = f"{name}-1", f"{name}-2"
    kube.create(V1Namespace(metadata=V1ObjectMeta(name=first, labels={"copy": name})))
    kube.create(V1Namespace(metadata=V1ObjectMeta(name=second)))
    selector = {"matchExpressions": [{"key": "copy", "operator": "In", "values": [name]}]}
    spec = {"source": {"namespace": name, "name": name}, "namespaceSelector": selector}
    head = {"apiVersion": "copies.example.com/v1", "kind": "SecretCopy"}
    kube.create(head | {"metadata": {"name": name}, "spec": spec})
    eventually(lambda: ready_of(kube.get(kind, name)) == ("False", "ReconcileFailed"))

    kube.create(V1Secret(metadata=V1ObjectMeta(name=name), data={"key": "YQ=="}))
    kubectl("wait", "--for=condition=Ready", f"{kind}/{name}", "--timeout=30s")
    assert copies() == {first: "YQ=="}
    kube.patch(V1Namespace, second, {"metadata": {"labels": {"copy": name}}})
    kube.patch(V1Namespace, first, {"metadata": {"labels": None}})
    kube.patch(V1Secret, name, {"data": {"key": "Yg=="}})
    eventually(lambda: copies() == {second: "Yg=="})

    kube.create(V1Secret(metadata=V1ObjectMeta(name=name, namespace=first)))
    kube.patch(V1Namespace, first, {"metadata": {"labels": {"copy": name}}})
    eventually(lambda: ready_of(kube.get(kind, name)) == ("False", "ReconcileFailed"))
    kube.patch(V1Namespace, second, {"metadata": {"labels": None}})
    eventually(lambda: copies() == {})  # The namespace with a Secret of its own holds up nothing.
    assert "Grant " not in operator.log
    kube.delete(kind, name)
    for namespace in (first, second):
        kube.delete(V1Namespace, namespace)


def test_a_cron_starts_its_job_and_keeps_a_bounded_history(start, kube):
    kind = "crons.cron.example.com"
    operator = start(CRON, kind)
    container = {"name": "a", "image": "a", "resources": {"limits": {"cpu": 0.5, "memory": 1024}}}
    job = {"template": {"spec": {"restartPolicy": "Never", "containers": [container]}}}
    due = datetime.now(UTC).replace(second=0, microsecond=0) - timedelta(minutes=10)
    spec = {"schedule": "61 * * * *", "job": job, "history": 1}
    head = {"apiVersion": "cron.example.com/v1", "kind": "Cron"}
    kube.create(head | {"metadata": {"name": "a"}, "spec": spec})
    eventually(lambda: ready_of(kube.get(kind, "a")) == ("False", "ReconcileFailed"))

    kube.patch_status(kind, "a", {"lastStart": (due - timedelta(hours=5)).isoformat()})
    names = []
    for minutes in range(3):
        due += timedelta(minutes=1)
        kube.patch(kind, "a", {"spec": {"schedule": f"{due.minute} * * * *"}})
        names.append(f"a-{int(due.timestamp()) // 60}")
        made = eventually(lambda: kube.get(V1Job, names[-1]))
        if minutes:  # The first goes on running.
            types = ("SuccessCriteriaMet", "Complete")
            status = {"conditions": [{"type": one, "status": "True"} for one in types]}
            kube.patch_status(V1Job, names[-1], status | {"startTime": due, "completionTime": due})
    assert made.spec.template.spec.containers[0].resources.limits["cpu"] == "500m"
    eventually(lambda: [one.metadata.name for one in kube.list(V1Job)] == [names[0], names[2]])
    assert ready_of(kube.get(kind, "a")) == ("True", "Scheduled")
    assert "Grant " not in operator.log
