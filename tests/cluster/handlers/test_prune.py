"""`ctx.prune` on the real server."""

import random

import pytest
from support.objects import config_map, widget

from reconciler.testing import eventually

PRUNES = """
    import contextlib
    from probe import record
    from reconciler import ApiError, Operator

    app = Operator("test")

    @app.reconcile("widgets", owns=["configmaps"], resync=0.2)
    def widgets(obj, ctx):
        spec = obj["spec"]
        for name in spec["wanted"]:
            data = {"not a key" if name in spec["failing"] else "key": "value"}
            child = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}}
            with contextlib.suppress(ApiError):
                ctx.apply(child | {"data": data})
        pruned = [one["metadata"] for one in ctx.prune()]
        owner = obj["metadata"]["name"]
        record(owner=owner, step=spec["step"], wanted=spec["wanted"], pruned=pruned)
"""
NAMES = [f"child-{number}" for number in range(6)]


def owner_of(metadata):
    return next((one["name"] for one in metadata.get("ownerReferences", ())), None)


@pytest.mark.parametrize("seed", [1, 2])
def test_prune_never_deletes_a_wanted_or_a_foreign_child(lab, kube, seed):
    """Two owners compete for six names, and someone else orphans and replaces their children."""
    chance, operator = random.Random(seed), lab.run(PRUNES)

    def children():
        found = (one["metadata"] for one in kube.list("configmaps"))
        return {one["name"]: (one["uid"], owner_of(one)) for one in found if one["name"] in NAMES}

    def wish(step):
        wanted = chance.sample(NAMES, chance.randint(0, 4))
        return {"step": step, "wanted": wanted, "failing": chance.sample(NAMES, 2)}

    def settled():
        return all(
            owner is None or name in wishes[owner]["wanted"]
            for name, (_, owner) in children().items()
        )

    wishes = {owner: wish(0) for owner in "ab"}
    for owner, spec in wishes.items():
        kube.create(widget(owner, spec))
    for step in range(1, 16):
        if is_restart := chance.random() < 0.25:
            operator.kill()
        name, before = chance.choice(NAMES), children()
        if name in before and before[name][1] is None:
            kube.delete("configmaps", name)
        elif name in before and chance.random() < 0.5:
            kube.patch("configmaps", name, {"metadata": {"ownerReferences": None}})
        before = children()
        wishes = {owner: wish(step) for owner in wishes}
        for owner, spec in wishes.items():
            kube.patch("widgets", owner, {"spec": spec})
        operator = lab.run(PRUNES) if is_restart else operator
        for owner in wishes:
            lab.wait_for_records(owner=owner, step=step)
        eventually(settled)
        after = children()
        for name, (uid, owner) in before.items():
            if owner is None or name in wishes[owner]["wanted"]:
                assert after.get(name, [None])[0] == uid, f"{name} was lost in step {step}"
    pruned = [(run, child) for run in lab.records() for child in run["pruned"]]
    assert len(pruned) >= 5
    for run, child in pruned:
        assert owner_of(child) == run["owner"] and child["name"] not in run["wanted"]


def test_settled_it_sends_nothing_and_behind_a_lagging_watch_it_spares_a_successor(
    lab, kube, proxy
):
    kube.create(widget("a", {"step": 0, "wanted": ["kept", "replaced"], "failing": []}))
    lab.run(PRUNES, kubeconfig=proxy.kubeconfig)
    lab.wait_for_records(2)
    sent = [one for one in proxy.requests() if one.verb != "watch"]
    lab.wait_for_records(len(lab.records()) + 2)
    assert [one for one in proxy.requests() if one.verb != "watch"] == sent

    proxy.watch("configmaps").stall()
    kube.delete("configmaps", "replaced")
    successor = kube.create(config_map("replaced"))
    kube.patch("widgets", "a", {"spec": {"step": 1, "wanted": ["kept"]}})
    assert lab.wait_for_records(step=1)[0]["pruned"] == []
    assert proxy.requests("delete") and kube.get("configmaps", "replaced") == successor


@pytest.mark.parametrize("propagation", ["Foreground", "Orphan"])
def test_a_deletion_propagates_as_asked(stage, ctx, propagation):
    ctx.delete(ctx.create(config_map(ctx.name)), propagation=propagation)
    [request] = stage.proxy.requests("delete", f"configmaps/{ctx.name}$")
    assert request.json()["propagationPolicy"] == propagation
    eventually(lambda: ctx.get("configmaps", ctx.name) is None)
