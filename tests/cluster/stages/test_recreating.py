"""`recreate=` deletes a child only if that is needed, allowed and of use."""

import pytest
from support.garbage import wait_for_the_collector
from support.objects import widget

from cluster.stages.test_readiness import CLAIM, workload
from reconciler.testing import eventually

SOURCE = """
    @app.reconcile("widgets", owns=["jobs", "sts"], ready="Ready", backoff=(1000, 1000))
    def widgets(obj, ctx):
        ctx.apply(obj["spec"]["child"], **obj["spec"]["options"])
"""


def job(image, **pod):
    built = workload("Job")
    containers = [{"name": "a", "image": image}]
    built["spec"]["template"]["spec"] = {"restartPolicy": "Never", "containers": containers, **pod}
    return built


@pytest.fixture
def want(lab, kube):
    """`want(child, **options)` has the handler apply it, and returns the condition's message."""
    lab.run(SOURCE)

    def want(child, **options):
        generation = kube.apply(widget("w", {"child": child, "options": options}))["metadata"][
            "generation"
        ]
        eventually(lambda: kube.get("widgets", "w")["status"]["observedGeneration"] == generation)
        return kube.get("widgets", "w")["status"]["conditions"][0]["message"]

    return want


def test_a_job_is_made_again_only_when_asked_and_when_its_successor_is_accepted(want, kube):
    assert want(job("one")) == ""
    held = kube.patch("jobs", "a", {"metadata": {"finalizers": ["example.com/held"]}})
    assert "Or pass recreate=True" in want(job("two"))
    assert "successor is refused" in want(job("two", restartPolicy="Always"), recreate=True)
    assert kube.get("jobs", "a")["metadata"] == held["metadata"]
    assert "is being deleted, to be made again" in want(job("two"), recreate=True)
    kube.patch("jobs", "a", {"metadata": {"finalizers": None}})
    eventually(
        lambda: kube.get("jobs", "a")["spec"]["template"]["spec"]["containers"][0]["image"] == "two"
    )


def test_a_stateful_set_keeps_its_claims_and_its_pods(want, kube):
    def servers(name):
        policy = {"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"}}
        claims = [{"metadata": {"name": name}, "spec": CLAIM}]
        return workload("StatefulSet", volumeClaimTemplates=claims, **policy)

    want(servers("one"))
    uid = kube.get("sts", "a")["metadata"]["uid"]
    owners = [{"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "a", "uid": uid}]
    dependent = kube.create(widget("dependent", ownerReferences=owners) | {"kind": "Gadget"})
    wait_for_the_collector(kube, dependent)
    assert "ValueError" in want(servers("two"), recreate=True)
    assert kube.get("sts", "a")["metadata"]["uid"] == uid
    want(servers("two"), recreate="Orphan")
    eventually(lambda: kube.get("sts", "a")["metadata"]["uid"] != uid)
    assert "ownerReferences" not in kube.get("gadgets", "dependent")["metadata"]
