"""The new version starts on what the old one has left in the cluster."""

import base64
from functools import partial

from harness.crds import schemaless_crd
from harness.upgrade.stage import Stage, Version, VersionedReplica, expect, passed
from reconciler.local.client import Object

WIDGETS = "widgets.example.com"
KEPT, DELETED_BETWEEN, DELETED_AFTER = NAMES = ("kept", "deleted-between", "deleted-after")


def takeover(stage: Stage) -> None:
    stage.plane.apply_objects([schemaless_crd("Widget")])
    for name in NAMES:
        metadata = {"name": f"{name}-shared"}
        theirs = {"theirs": "yes"}
        stage.kube.apply(
            {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": theirs}
        )
        # With a spec, since the server tracks no managers of an object that began with no fields.
        widget = {"apiVersion": "example.com/v1", "kind": "Widget", "spec": {"size": 1}}
        stage.kube.create(widget | {"metadata": {"name": name}})
    old = stage.start("old", "owning")
    _wait_until_reconciled(stage, "old", NAMES)
    old.stop()
    before = _stored(stage)
    expect("What the old version applied", before["child"]["data"], {"by": "old", "old": "yes"})
    stage.kube.delete(WIDGETS, DELETED_BETWEEN)

    new = stage.start("new", "owning")
    _wait_until_reconciled(stage, "new", (KEPT, DELETED_AFTER))
    _expect_fields_taken_over(before, _stored(stage))
    _expect_to_settle(stage, new)
    stage.kube.delete(WIDGETS, DELETED_AFTER)
    _expect_finalizers_taken_over(stage)
    new.stop()


def _wait_until_reconciled(stage: Stage, version: Version, names: tuple[str, ...]) -> None:
    def state(name: str) -> tuple[str | None, int]:
        widget = stage.kube.get(WIDGETS, name)
        return widget.get("status", {}).get("by"), len(widget["metadata"].get("finalizers", []))

    stage.wait_for(
        "Who wrote each status, and the number of finalizers",
        lambda: [state(name) for name in names],
        [(version, 2)] * len(names),
    )


def _stored(stage: Stage) -> dict[str, Object]:
    return {
        "parent": stage.kube.get(WIDGETS, KEPT),
        "child": stage.kube.get("configmaps", KEPT),
        "Secret": stage.kube.get("secrets", KEPT),
        "shared object": stage.kube.get("configmaps", f"{KEPT}-shared"),
    }


def _expect_fields_taken_over(before: dict[str, Object], after: dict[str, Object]) -> None:
    for role in before:
        old, new = before[role]["metadata"], after[role]["metadata"]
        expect(f"The uid of the {role}", new["uid"], old["uid"])
        expect(f"The owners of the {role}", _owners(new), _owners(old))
        expect(f"The finalizers of the {role}", new.get("finalizers"), old.get("finalizers"))
        expect(f"The field managers of the {role}", _managers(new), _managers(old))
    expect("The children that it finds", after["parent"]["status"]["children"], [KEPT])
    passed("It keeps the old one's children, finalizers and field manager")

    ours = {"by": "new", "new": "yes"}
    expect("The child's data", after["child"]["data"], ours)
    expect("The shared object's data", after["shared object"]["data"], ours | {"theirs": "yes"})
    passed("A field that it leaves out is removed, and another manager's stays")

    # No manager owns a key that was sent as stringData, so the old one's key may stay.
    secret = {key: base64.b64decode(text).decode() for key, text in after["Secret"]["data"].items()}
    expect("Its keys in the Secret", {key: secret.get(key) for key in ours}, ours)
    passed("Its keys are right in a Secret that the old one applied with stringData")

    conditions = [objects["parent"]["status"]["conditions"] for objects in (after, before)]
    expect("The conditions", *conditions)
    passed("An unchanged condition keeps its time of transition")


def _owners(metadata: Object) -> list[tuple[str, bool]]:
    return [(one["uid"], one["controller"]) for one in metadata.get("ownerReferences", ())]


def _managers(metadata: Object) -> set[tuple[str, str]]:
    return {(entry["manager"], entry["operation"]) for entry in metadata["managedFields"]}


def _expect_to_settle(stage: Stage, replica: VersionedReplica) -> None:
    def versions_after_more_runs() -> dict[str, str]:
        def runs() -> int:
            return sum(run.name == KEPT for run in stage.runs())

        enough = runs() + 3
        stage.wait_for("It has run again", lambda: runs() >= enough, True)
        return {role: obj["metadata"]["resourceVersion"] for role, obj in _stored(stage).items()}

    settled = versions_after_more_runs()
    expect("The resourceVersions after more runs", versions_after_more_runs(), settled)
    failing = [controller["failing"] for controller in replica.status()["controllers"]]
    expect("The failing keys of each controller", failing, [0, 0])
    passed("It settles: further runs change nothing")


def _expect_finalizers_taken_over(stage: Stage) -> None:
    for kind in (WIDGETS, "secrets"):
        stage.wait_for(f"The {kind} that are left", partial(_names, stage, kind), [KEPT])
    cleanups = {(run.version, run.step, run.name) for run in stage.runs() if "cleanup" in run.step}
    steps, deleted = ("cleanup", "named cleanup"), (DELETED_BETWEEN, DELETED_AFTER)
    expect("The cleanups", cleanups, {("new", step, name) for step in steps for name in deleted})
    passed("It cleans up and releases the old one's finalizers, also of an earlier deletion")


def _names(stage: Stage, kind: str) -> list[str]:
    return [obj["metadata"]["name"] for obj in stage.kube.list(kind)]
