"""`readiness` beside the statuses that Kubernetes' own controllers write, and `make_ready`."""

import subprocess

import pytest

from reconciler import readiness
from reconciler.local.binaries import find_binaries
from reconciler.local.control_plane import LocalControlPlane
from reconciler.testing import eventually

POD = {"containers": [{"name": "a", "image": "one"}], "terminationGracePeriodSeconds": 0}
CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}


def workload(kind, name="a", **spec):
    labels = {"of": f"{kind}-{name}"}
    template = {"metadata": {"labels": labels}, "spec": POD}
    if kind == "Job":
        version, template["spec"] = "batch/v1", POD | {"restartPolicy": "Never"}
    else:
        version, spec["selector"] = "apps/v1", {"matchLabels": labels}
    spec["template"] = template
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec}


def core(kind, spec):
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": "a"}, "spec": spec}


def state(kube, kind, name="a"):
    return readiness(kube.get(kind, name)).state


@pytest.fixture(scope="module")
def real():
    """A cluster of its own, with the controllers of workloads, and a node on which nothing runs."""
    names = ("deployment", "replicaset", "statefulset", "daemonset", "job")
    with LocalControlPlane() as plane:
        flags = [f"--kubeconfig={plane.kubeconfig}", "--leader-elect=false", "--secure-port=0"]
        flags.append("--controllers=" + ",".join(f"{name}-controller" for name in names))
        program = find_binaries().controller_manager
        with subprocess.Popen([program, *flags], stderr=subprocess.DEVNULL) as manager:
            plane.client.create({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "one"}})
            plane.client.patch("nodes", "one", {"spec": {"taints": None}})
            yield plane.client.in_namespace("default")
            manager.kill()


def pods(kube, kind, name="a"):
    return kube.list("pods", labels=f"of={kind}-{name}")


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "DaemonSet", "ReplicaSet"])
def test_a_rollout_is_ready_only_once_every_pod_is_new_and_ready(real, kind):
    count = 1 if kind == "DaemonSet" else 2
    real.create(workload(kind, **({} if kind == "DaemonSet" else {"replicas": count})))

    def roll_out(image):
        """It makes one Pod ready at a time, and judges the workload at each step."""
        is_ready, found = state(real, kind) == "Ready", pods(real, kind)
        good = [
            it for it in found if readiness(it) and it["spec"]["containers"][0]["image"] == image
        ]
        if is_ready:
            return {"is right": len(found) == len(good) == count}
        for pod in [it for it in found if not readiness(it)][:1]:
            real.make_ready(pod)
        return None

    assert eventually(lambda: roll_out("one")) == {"is right": True}
    if kind != "ReplicaSet":  # It replaces no Pod.
        edit = {"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": "two"}
        real.patch(kind, "a", [edit])
        assert eventually(lambda: roll_out("two")) == {"is right": True}
    real.delete("pods", pods(real, kind)[0]["metadata"]["name"])
    eventually(lambda: state(real, kind) == "Progressing")


def test_a_job_is_ready_once_complete_and_failures_show(real):
    real.create(workload("Deployment", "slow", progressDeadlineSeconds=1))
    for name, phase, end in (("good", "Succeeded", "Ready"), ("bad", "Failed", "Failed")):
        real.create(workload("Job", name, backoffLimit=0))
        [pod] = eventually(lambda name=name: pods(real, "Job", name))
        assert state(real, "Job", name) == "Progressing"
        real.patch_status("pods", pod["metadata"]["name"], {"phase": phase})
        eventually(lambda name=name, end=end: state(real, "Job", name) == end)
    eventually(lambda: state(real, "Deployment", "slow") == "Failed")


PRETENDED = {
    **dict.fromkeys(("StatefulSet", "DaemonSet", "ReplicaSet"), "Progressing"),
    **dict.fromkeys(("Deployment", "Job", "Pod"), "Failed"),
    **dict.fromkeys(("PersistentVolumeClaim", "Service"), "Progressing"),
}


def build(kind):
    balancer = {"type": "LoadBalancer", "ports": [{"port": 80}]}
    specs = {"Pod": POD, "PersistentVolumeClaim": CLAIM, "Service": balancer}
    return core(kind, specs[kind]) if kind in specs else workload(kind)


def test_the_server_takes_each_pretended_status(kube):
    for kind, unwell in PRETENDED.items():
        for name, pretend, end in (
            ("a", kube.make_ready, "Ready"),
            ("b", kube.make_failed, unwell),
        ):
            made = kube.create(build(kind) | {"metadata": {"name": name}})
            assert readiness(made).state == "Progressing"
            pretend(made)
            assert state(kube, kind, name) == end, kind


def test_the_fixture_makes_every_kind_ready_and_again_after_a_change(kube, ready_workloads):
    for kind in PRETENDED:
        kube.create(build(kind))
    eventually(lambda: {state(kube, kind) for kind in PRETENDED} == {"Ready"})
    assert not readiness(kube.patch("Deployment", "a", {"spec": {"replicas": 3}}))
    eventually(lambda: kube.get("Deployment", "a")["status"]["readyReplicas"] == 3)
