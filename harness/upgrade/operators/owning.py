"""Leaves finalizers, children, fields and status. The new version leaves some fields out."""

from typing import Any

from harness.upgrade.operators.notes import VERSION, note
from reconciler import Context, Operator

app = Operator("upgrade")


def manifest(kind: str, name: str, **fields: Any) -> dict[str, Any]:
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, **fields}


@app.reconcile(
    "widgets.example.com",
    owns=["configmaps", "secrets"],
    finalize=lambda obj, ctx: note("cleanup", obj),
    resync=0.5,
)
def parent(widget: dict[str, Any], ctx: Context) -> None:
    name = widget["metadata"]["name"]
    # One key that each version sets to a value of its own, and one that only this version sets.
    data = {"by": VERSION, VERSION: "yes"}
    # Without force, a field that is held under another manager's name is a Conflict.
    ctx.apply(manifest("ConfigMap", name, data=data), force=False)
    ctx.apply(manifest("Secret", name, stringData=data))
    ctx.apply(manifest("ConfigMap", f"{name}-shared", data=data), owned=False, force=False)
    children = [child["metadata"]["name"] for child in ctx.children("configmaps")]
    ctx.set_status({"by": VERSION, "children": children})
    ctx.set_condition("Ready", True, "Applied")
    note("reconcile", widget)


@app.reconcile(
    "widgets.example.com",
    finalize=lambda obj, ctx: note("named cleanup", obj),
    finalizer="example.com/named",
)
def named(widget: dict[str, Any], ctx: Context) -> None:
    pass
