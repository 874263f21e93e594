"""The database example through its whole life, under its generated RBAC."""

import json

import pytest
from support.objects import crd
from support.paths import ROOT

from reconciler.api.operator import registry_of
from reconciler.api.target import load_operator
from reconciler.testing import eventually

EXAMPLE = ROOT / "examples/database/database.py"
DATABASES, BACKUPS = "databases.db.example.com", "backups.db.example.com"
MONITORS = "servicemonitors.monitoring.coreos.com"


def looks_done(obj):
    """As kstatus judges a custom resource."""
    status = obj.get("status", {})
    said = {one["type"]: one["status"] for one in status.get("conditions", ())}
    is_seen = status.get("observedGeneration") in (None, obj["metadata"]["generation"])
    return is_seen and said.get("Ready", "True") == "True" and said.get("Stalled") != "True"


def version_of(obj):
    return int(obj["metadata"]["resourceVersion"])


def sample(kind, name, **spec):
    return {
        "apiVersion": "db.example.com/v1",
        "kind": kind,
        "metadata": {"name": name},
        "spec": spec,
    }


class Life:
    def __init__(self, kube, run_operator, restarts):
        self.kube, self.restarts = kube, restarts
        self.start = lambda: run_operator(EXAMPLE, rbac=True)
        self.operator = self.start()
        self.unfinished = []  # Between each of these pairs of versions, it must not look done.

    def shows(self, text, kind=DATABASES, name="shop"):
        def has_it():
            obj = self.kube.get(kind, name)
            ready = obj["status"]["conditions"][0]
            is_current = ready["observedGeneration"] == obj["metadata"]["generation"]
            said = f"{ready['reason']}: {ready['message']}"
            assert text in said and (is_current or text == "Paused"), said
            return obj

        return eventually(has_it)

    def halfway(self):
        if self.restarts:
            assert "ERROR" not in self.operator.log or "has failed" in self.operator.log
            self.operator.kill()
            self.operator = self.start()
            self.operator.wait_for_log("Controller database started")

    def edit(self, **spec):
        return self.kube.patch(DATABASES, "shop", {"spec": spec})

    def finish(self, since, kind, name):
        """Restart, and let the child that the Database waits for become ready."""
        self.shows(f"Waiting: {kind} {name} ")
        self.halfway()
        label = {"metadata": {"labels": {"at": str(version_of(since))}}}
        child = eventually(lambda: self.kube.patch(kind, name, label))  # It may be made again.
        self.unfinished.append((version_of(since), version_of(child)))
        self.kube.make_ready(child)

    def uid(self, kind, name="shop"):
        return self.kube.get(kind, name)["metadata"]["uid"]


@pytest.mark.parametrize("restarts", [False, True], ids=["in one run", "with restarts"])
def test_a_database_lives_through_every_change(control_plane, kube, run_operator, restarts):
    control_plane.apply_objects(registry_of(load_operator(str(EXAMPLE))).crds())
    life = Life(kube, run_operator, restarts)
    kube.create(sample("Backup", "first", database="shop", claim="backups"))
    life.shows(f"Database {kube.namespace}/shop does not exist", BACKUPS, "first")

    created = kube.create(sample("Database", "shop", instances=2))
    life.finish(created, "StatefulSet", "shop")
    life.finish(created, "Job", "shop-schema")
    life.shows("Reconciled")
    life.shows("Job first-backup is not complete", BACKUPS, "first")
    password, job = kube.get("secrets", "shop")["data"], life.uid("jobs", "shop-schema")

    life.finish(life.edit(settings={"work_mem": "8MB"}), "StatefulSet", "shop")
    life.shows("Reconciled")
    assert kube.get("sts", "shop")["metadata"]["generation"] == 2

    kube.patch_status("sts", "shop", {"readyReplicas": 1, "availableReplicas": 1})
    life.finish(life.shows("1 of 2 Pods ready"), "StatefulSet", "shop")
    life.shows("Reconciled")

    servers, claim = life.uid("sts"), a_bound_claim(kube)
    grown = life.edit(gibibytes=2)
    eventually(lambda: life.uid("sts") != servers)
    life.finish(grown, "StatefulSet", "shop")
    life.shows("Reconciled")
    assert kube.get("pvc", claim)["spec"]["resources"]["requests"] == {"storage": "2Gi"}
    assert life.uid("jobs", "shop-schema") == job  # No wait has pruned the later stage.

    edited = life.edit(schemaVersion=2)
    eventually(lambda: life.uid("jobs", "shop-schema") != job)
    kube.make_failed(kube.get("jobs", "shop-schema"))
    assert life.shows("Job shop-schema has failed")["status"]["conditions"][1]["type"] == "Stalled"
    life.halfway()
    kube.delete("jobs", "shop-schema")
    life.finish(edited, "Job", "shop-schema")
    life.shows("Reconciled")

    kube.patch(DATABASES, "shop", {"metadata": {"annotations": {"databases/paused": "true"}}})
    paused = life.shows("Paused")
    life.edit(instances=3)
    life.halfway()
    assert kube.get("sts", "shop")["spec"]["replicas"] == 2
    kube.patch(DATABASES, "shop", {"metadata": {"annotations": None}})
    life.finish(paused, "StatefulSet", "shop")
    life.shows("Reconciled")

    control_plane.apply_objects([crd("ServiceMonitor", group="monitoring.coreos.com")])
    life.halfway()
    eventually(lambda: kube.get(MONITORS, "shop"))
    kube.delete("crds", MONITORS)
    eventually(lambda: not kube.serves(MONITORS))
    life.halfway()
    life.finish(life.edit(instances=1), "StatefulSet", "shop")
    life.shows("Reconciled")
    assert "WARNING" not in life.operator.log
    assert kube.get("secrets", "shop")["data"] == password

    for obj in history(kube, since=created):
        if any(first <= version_of(obj) <= last for first, last in life.unfinished):
            assert not looks_done(obj), obj
    kube.delete(DATABASES, "shop")
    life.halfway()
    eventually(lambda: not any(map(kube.list, ["sts", "secrets", "services"])))
    assert [one["metadata"]["name"] for one in kube.list("jobs")] == ["first-backup"]


def a_bound_claim(kube):
    """As the StatefulSet's controller would have made it, of a class whose volumes can grow."""
    head = {
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": {"name": "grows"},
    }
    kube.apply(head | {"provisioner": "example.com/none", "allowVolumeExpansion": True})
    spec = kube.get("sts", "shop")["spec"]["volumeClaimTemplates"][0]["spec"]
    metadata = {"name": "data-shop-0", "labels": {"db.example.com/database": "shop"}}
    claim = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata}
    kube.make_ready(kube.create(claim | {"spec": spec | {"storageClassName": "grows"}}))
    return metadata["name"]


def history(kube, since):
    path = f"/apis/db.example.com/v1/namespaces/{kube.namespace}/databases"
    query = {"watch": "true", "resourceVersion": str(version_of(since)), "timeoutSeconds": "1"}
    states = [
        json.loads(line)["object"] for line in kube.request("GET", path, query=query).splitlines()
    ]
    assert len(states) > 20
    return [since, *states]
