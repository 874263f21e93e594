"""`reconciler release`."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.objects import config_map, finalizers, widget

from reconciler.testing import eventually
from reconciler.testing.process import environment_with

THEIRS = "example.com/theirs"
QUICK = ["--leader-elect", "--leader-elect-lease-duration=4s", "--leader-elect-renew-deadline=3s"]
SOURCE = """
    from probe import record
    from reconciler import Operator

    app = Operator("{name}")

    def clean_up(obj, ctx):
        record(step="cleanup")

    app.reconcile("widgets", name="a", labels="!hidden", finalize=clean_up)(lambda obj, ctx: None)
    app.reconcile("configmaps", name="b")(lambda obj, ctx: None)
    app.reconcile("absents.example.com", name="c", finalize=clean_up)(lambda obj, ctx: None)
"""


@pytest.fixture
def source(namespace):
    return SOURCE.format(name=namespace)  # Its own name, since Leases are looked for everywhere.


@pytest.fixture
def release(lab, control_plane, namespace, source):
    def run(*flags, answer="", kubeconfig=control_plane.kubeconfig):
        command = [sys.executable, "-m", "reconciler", "release", lab.write(source), *flags]
        command += [f"--kubeconfig={kubeconfig}", "-n", namespace]
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        done = subprocess.run(command, input=answer, env=environment_with(None), **options)
        return done.returncode, done.stdout

    return run


def test_it_refuses_beside_the_operator_then_says_asks_and_releases(lab, kube, source, release):
    ours, place = (
        f"{kube.namespace}/finalizer",
        f"--leader-elect-resource-namespace={kube.namespace}",
    )
    for name in ("deleted", "hidden"):
        kube.create(widget(name))
    kube.create(widget("shared", finalizers=[THEIRS]))
    operator = lab.run(source, *QUICK, "--leader-elect-retry-period=0.3s", place)
    eventually(lambda: all(ours in (found or ()) for found in finalizers(kube).values()))
    for flags in (["--yes"], ["--yes", "--finalizer", ours]):
        status, output = release(*flags)
        assert status == 1 and f"renews the Lease {kube.namespace}/" in output
    assert operator.stop() == 0

    kube.delete("widgets", "deleted")
    kube.patch("widgets", "hidden", {"metadata": {"labels": {"hidden": "yes"}}})
    before = finalizers(kube)
    status, output = release("--dry-run", place)
    assert status == 0 and f"{ours} from 3 of the widgets" in output and "delete 1 Lease" in output
    assert "pass --yes" in release(place)[1] and release(place, answer="n\n")[0] == 1
    assert finalizers(kube) == before

    status, output = release(place, answer="y\n")
    assert status == 0 and "Released 3 objects, and deleted 1 Lease." in output
    assert finalizers(kube) == {"hidden": None, "shared": [THEIRS]}
    assert not (kube.list("leases") or lab.records())
    assert "nothing" in release(place)[1]


def test_a_pod_counts_as_running_and_a_dropped_finalizer_goes_all_the_same(kube, release):
    name = kube.namespace
    kube.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}})
    spec = {"serviceAccountName": name, "containers": [{"name": "a", "image": "a"}]}
    metadata = {"name": "draining", "labels": {"app.kubernetes.io/name": name}}
    kube.create({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
    kube.create(widget("a", finalizers=[f"{name}/finalizer", "example.com/old"]))
    kube.create(config_map("a", finalizers=["example.com/old", THEIRS]))
    assert f"it has the Pod {name}/draining" in release("--yes")[1]
    assert "Kubernetes's own" in release("--yes", "--finalizer=kubernetes.io/pvc-protection")[1]
    assert release("--yes", "--finalizer=example.com/old")[0] == 0
    assert finalizers(kube) == {"a": [f"{name}/finalizer"]}
    assert finalizers(kube, "configmaps")["a"] == [THEIRS]


def test_a_run_that_fails_halfway_names_what_is_left_and_can_be_repeated(kube, release, proxy):
    for name in "abc":
        kube.create(widget(name, finalizers=[f"{kube.namespace}/finalizer"]))
    proxy.on("patch", "widgets/b$", times=1).answer(403)
    held = proxy.on("patch", "widgets/c$", times=1).hold()
    with ThreadPoolExecutor(1) as thread:
        result = thread.submit(release, "--yes", kubeconfig=proxy.kubeconfig)
        eventually(lambda: proxy.requests("patch", "widgets/c$"))
        added = [{"op": "add", "path": "/metadata/finalizers/-", "value": THEIRS}]
        kube.patch("widgets", "c", added)
        held.release()
        status, output = result.result()
    assert status == 1 and "1 of 3 objects could not" in output and f"{kube.namespace}/b:" in output
    assert release("--yes")[0] == 0
    assert finalizers(kube) == {"a": None, "b": None, "c": [THEIRS]}
