"""What conversions keep, and what `release` and `migrate` do for an object's managers."""

import pytest
from support.command import run_command
from support.versioned import APPLY, MERGE

from reconciler import ApiError
from reconciler.testing import eventually


def command(cluster, *words):
    flags = [str(cluster.target), f"--kubeconfig={cluster.plane.kubeconfig}", *words[1:]]
    done = run_command(words[0], *flags, cwd=cluster.target.parent)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def owned(obj):
    entries = (one for one in obj["metadata"]["managedFields"] if "f:spec" in one["fieldsV1"])
    return {one["manager"]: sorted(one["fieldsV1"]["f:spec"]) for one in entries}


def test_what_the_stored_version_cannot_hold_reads_back_up_to_a_limit(things):
    cluster = things("v1")
    spec = {"size": 1, "bucket": "a", "seconds": 90, "tls": "on"}
    cluster.write(APPLY, "user", "v2", "a", {"spec": spec})
    assert spec.items() <= cluster.get("v2", "a")["spec"].items()
    cluster.write(MERGE, "old", "v1", "a", {"spec": {"minutes": 5}})
    assert (spec | {"seconds": 300}).items() <= cluster.get("v2", "a")["spec"].items()
    with pytest.raises(ApiError, match="take more than 64 KiB"):
        cluster.write(MERGE, "user", "v2", "a", {"spec": {"tls": "x" * 70_000}})
    assert cluster.get("v2", "a")["spec"]["tls"] == "on"

    # Two managers each own a half of what is one field in v1.
    cluster.write(APPLY, "other", "v2", "a", {"spec": {"folder": "b"}})
    cluster.write(APPLY, "user", "v2", "a", {"spec": {"size": 1, "bucket": "c"}})
    assert cluster.get("v1", "a")["spec"]["target"] == "c/b"
    assert "tls" not in cluster.get("v2", "a")["spec"]

    # A field goes when its applier drops it, even if the other version has a manager, and has it
    # only as a part of another field.
    for version, other, kept, dropped in (
        ("v1", "v2", {"target": "a", "env": {"A": "1"}}, {"env": {"A": "1", "B": "2"}}),
        ("v2", "v1", {"bucket": "a"}, {"folder": "b"}),
        ("v2", "v1", {"bucket": "a"}, {"audit": {}}),
        ("v2", "v1", {"bucket": "a"}, {"audit": {"level": 1}}),
    ):
        name, spec = f"c{len(str(dropped))}", {"size": 1, **kept}
        wanted = cluster.write(APPLY, "user", version, name, {"spec": spec})["spec"]
        cluster.write(APPLY, "user", version, name, {"spec": spec | dropped})
        cluster.write(MERGE, "other", other, name, {"metadata": {"labels": {"a": "b"}}})
        assert cluster.write(APPLY, "user", version, name, {"spec": spec})["spec"] == wanted
        assert "annotations" not in cluster.get(version, name)["metadata"]

    labels = {"metadata": {"labels": {"held": "yes"}}}
    cluster.write(APPLY, "user", "v1", "b", labels | {"spec": {"size": 1, "target": "a/b"}})
    eventually(lambda: cluster.get("v1", "b")["status"] == {"url": "a"})
    cluster.write(APPLY, "user", "v1", "b", labels | {"spec": {"size": 2, "target": "a/b"}})
    assert cluster.operator.stop() == 0
    command(cluster, "release", "--yes")
    released = cluster.get("v1", "b")
    assert "finalizers" not in released["metadata"]
    assert owned(released) == {"user": ["f:size", "f:target"]}


def test_migrate_mends_the_managers_of_a_version_that_has_gone(things):
    cluster = things("v2")
    cluster.write(APPLY, "user", "v1", "a", {"spec": {"size": 1, "target": "a/b", "image": "x"}})
    cluster.operator.kill()
    cluster.crd["spec"]["versions"].pop(0)
    del cluster.crd["spec"]["conversion"]
    cluster.kube.apply(cluster.crd)

    def apply():
        spec = {"size": 2, "bucket": "a", "folder": "b"}
        return cluster.write(APPLY, "user", "v2", "a", {"spec": spec})

    def is_refused_with_the_cure():
        with pytest.raises(ApiError, match="`reconciler migrate` mends"):
            apply()
        return True

    eventually(is_refused_with_the_cure)
    source = cluster.target.read_text().replace("@app.convert(", "# ")
    cluster.target.write_text(source)
    command(cluster, "migrate")
    assert owned(cluster.get("v2", "a")) == {
        "user": ["f:bucket", "f:folder", "f:picture", "f:size"]
    }
    assert "picture" not in apply()["spec"]
