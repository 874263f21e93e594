"""A rolling update from the last release, and its rollback."""

import compileall
import subprocess

import click
import pytest
from support.fleet import NO_EXPIRY
from support.objects import config_map, widget
from support.paths import ROOT
from support.webhooks import port_of

from harness.commits import find_commit
from reconciler.testing import eventually

LAST_RELEASE = "b1ef2cc060320d956574be7abe211e61133e8753"

# Both versions run this, so it may use only what the last release has.
SOURCE = """
    import reconciler
    from probe import record

    app = reconciler.Operator("test")
    BY = "old" if "last-release" in reconciler.__file__ else "new"

    app.validate("regions", name="hook", failure_policy="Ignore")(lambda review, ctx: None)

    def cleanup(obj, ctx):
        return reconciler.Requeue(after=600) if BY == "old" else None

    def manifest(kind, name, **fields):
        return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, **fields}

    @app.reconcile("widgets", owns=["configmaps", "secrets"], finalize=cleanup, resync=0.2)
    def parent(obj, ctx):
        name, data = obj["metadata"]["name"], {"by": BY, BY: "yes"}
        # Without force, a field that is held under another manager's name is a Conflict.
        ctx.apply(manifest("ConfigMap", name, data=data), force=False)
        ctx.apply(manifest("ConfigMap", f"{name}-shared", data=data), owned=False, force=False)
        ctx.apply(manifest("Secret", name, stringData={"password": "unchanged"}))
        ctx.prune()
        ctx.set_status({"by": BY})
        ctx.set_condition("Ready", True, "Applied")
        record(by=BY, name=name)

    app.reconcile("widgets", name="named", finalize=cleanup, finalizer="example.com/named")(
        lambda obj, ctx: None
    )
"""


@pytest.fixture(scope="module")
def last_release(tmp_path_factory):
    """Its source, laid out as installed. It runs on this environment's dependencies."""
    try:
        find_commit(LAST_RELEASE)
    except click.ClickException as error:
        pytest.skip(error.message)
    folder = tmp_path_factory.mktemp("last-release")
    command = ["git", "-C", ROOT, "archive", LAST_RELEASE, "reconciler", "workers"]
    subprocess.run(["tar", "-x"], input=subprocess.check_output(command), cwd=folder, check=True)
    (folder / "workers").rename(folder / "reconciler/workers")
    compileall.compile_dir(folder, quiet=1)
    return folder


@pytest.fixture
def start(fleet, last_release, monkeypatch, mode):
    def start(version):
        with monkeypatch.context() as patch:
            if version == "old":
                patch.chdir(last_release)
                patch.setenv("PYTHONPATH", str(last_release))
            replica = fleet.start(version, mode, source=SOURCE, **NO_EXPIRY)
        port_of(replica)
        return replica

    return start


def stored(kube, name):
    return {
        "parent": kube.get("widgets", name),
        "child": kube.get("configmaps", name),
        "shared": kube.get("configmaps", f"{name}-shared"),
        "secret": kube.get("secrets", name),
    }


def claims_on(obj):
    metadata = obj["metadata"]
    managers = {(entry["manager"], entry["operation"]) for entry in metadata["managedFields"]}
    owners = [(owner["uid"], owner["controller"]) for owner in metadata.get("ownerReferences", ())]
    return metadata["uid"], owners, metadata.get("finalizers"), managers


@pytest.mark.parametrize("mode", ["--leader-elect", "--replica-shards=2"])
def test_the_last_release_hands_over_to_this_one_and_back(start, fleet, lab, kube, mode):
    def serving():
        """The version that last ran each key, once its finalizers are on."""
        found = [kube.get("widgets", name) for name in names]
        assert all(len(one["metadata"]["finalizers"]) == 2 for one in found)
        return sorted(one["status"]["by"] for one in found)

    def after_more_runs():
        for name in names:
            lab.wait_for_records(len(lab.records(name=name)) + 2, name=name)
        return {name: stored(kube, name) for name in names}

    def certificates():
        return kube.in_namespace("default").get("secrets", "test-webhook-tls")

    names = [fleet.name_in_shard(shard, 2, "kept") for shard in range(2)]
    for name in [*names, "deleted"]:
        kube.create(config_map(f"{name}-shared", {"theirs": "yes"}))
        kube.create(widget(name, {"size": 1}))
    old = start("old")
    eventually(lambda: serving() == ["old", "old"])
    eventually(lambda: len(kube.get("widgets", "deleted")["metadata"]["finalizers"]) == 2)
    kube.delete("widgets", "deleted")
    before, secret = after_more_runs(), certificates()

    new = start("new")
    if mode == "--leader-elect":
        new.wait_for_log("Standing by")
    else:
        eventually(lambda: serving() == ["new", "old"])
    after_more_runs()
    assert serving() == (["old", "old"] if mode == "--leader-elect" else ["new", "old"])
    assert old.stop() == 0
    eventually(lambda: serving() == ["new", "new"])
    eventually(lambda: len(kube.list("widgets")) == len(names))

    after = after_more_runs()
    assert after_more_runs() == after
    for name in names:
        was, now = before[name], after[name]
        assert list(map(claims_on, now.values())) == list(map(claims_on, was.values()))
        assert now["child"]["data"] == {"by": "new", "new": "yes"}
        assert now["shared"]["data"] == {"by": "new", "new": "yes", "theirs": "yes"}
        assert now["secret"]["data"] == was["secret"]["data"]
        assert now["parent"]["status"]["conditions"] == was["parent"]["status"]["conditions"]
        # The versions never took turns at a key, as they would if they disagreed about its shard.
        versions = [run["by"] for run in lab.records(name=name)]
        assert versions == sorted(versions, reverse=True)
    assert certificates() == secret

    start("old")
    assert new.stop() == 0
    eventually(lambda: serving() == ["old", "old"])
