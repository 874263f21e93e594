"""Two managers that want different values in one field."""

import time
import urllib.request

import pytest
from support.objects import widget

from reconciler.testing import eventually

SIDE = """
    from probe import record
    from reconciler import Operator, Watch

    app = Operator("{name}")

    @app.reconcile("widgets", watches=[Watch("configmaps", to="{namespace}/w")])
    def insist(obj, ctx):
        record(side="{name}", size=obj["spec"]["size"], at=__import__("time").monotonic())
        wish = {{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {{"name": "shared"}}}}
        data = {{"colour": "{name}"}}
        {write}
"""
APPLY = 'ctx.apply(wish | {"data": data}, owned=False)'
PATCH = 'ctx.patch(ctx.get("configmaps", "shared"), {"data": data})'
STAMPED = PATCH.replace("data}", 'data | {"at": str(__import__("time").time())}}')
SHARED = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "shared"}}


def start(lab, run_operator, kube, name, write, *flags):
    source = SIDE.format(name=name, namespace=kube.namespace, write=write)
    return run_operator(lab.write(source, f"{name}.py"), *flags)


@pytest.mark.parametrize("write", [APPLY, STAMPED], ids=["apply", "patch with a time"])
def test_two_operators_slow_down_and_each_names_the_other(lab, run_operator, kube, write):
    kube.create(SHARED)
    kube.create(widget("w", {"size": 1}))
    red = start(
        lab, run_operator, kube, "red", APPLY, lab.control, "--metrics-bind-address=127.0.0.1:0"
    )
    blue = start(lab, run_operator, kube, "blue", write)
    said = f"keeps undoing data.colour of ConfigMap {kube.namespace}/shared"
    red.wait_for_log(f"The field manager blue {said}")
    blue.wait_for_log(f"The field manager red {said}")

    def both_have_events():
        events = kube.list("events", fields="reason=FieldFight")
        return {event["message"].split()[3] for event in events} == {"red", "blue"}

    eventually(both_have_events)
    assert f"blue {said}" in lab.command("explain", "insist", f"{kube.namespace}/w")
    port = red.wait_for_log(r"/metrics on 127\.0\.0\.1:(\d+)")[1]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    page = opener.open(f"http://127.0.0.1:{port}/metrics").read().decode()
    assert 'reconciler_fighting_keys{controller="insist"} 1.0' in page
    assert 'field="data.colour",manager="blue"' in page

    # The rests double, so a gap of several seconds comes after a few more runs.
    eventually(lambda: time.monotonic() - lab.records(side="red")[-1]["at"] > 3)
    assert len(lab.records()) < 100
    assert red.log.count("keeps undoing") == 1


def test_a_few_drifts_are_each_repaired_with_no_rest(lab, run_operator, kube):
    kube.create(widget("w", {"size": 1}))
    red = start(lab, run_operator, kube, "red", APPLY, lab.control)
    red.settle()
    for number in range(4):
        kube.patch("configmaps", "shared", {"data": {"colour": str(number)}})
        red.settle()
        assert kube.get("configmaps", "shared")["data"] == {"colour": "red"}
    assert "Fight" not in lab.command("explain", "insist", f"{kube.namespace}/w")


def test_changes_of_other_fields_are_no_fight(lab, run_operator, kube):
    kube.create(SHARED)
    kube.create(widget("w", {"size": 1}))
    sides = [start(lab, run_operator, kube, "red", write) for write in (APPLY, PATCH)]
    for number in range(12):
        kube.patch("configmaps", "shared", {"data": {"other": str(number)}})
        for side in sides:
            side.settle()
    assert len(lab.records()) >= 22
    assert not any("keeps undoing" in side.log for side in sides)


def test_two_keys_of_one_controller_are_told_of_their_fight(lab, kube):
    source = """
        from reconciler import All, Watch

        @app.reconcile("widgets", watches=[Watch("configmaps", to=All())])
        def insist(obj, ctx):
            wish = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "shared"}}
            ctx.apply(wish | {"data": {"colour": obj["metadata"]["name"]}}, owned=False)
    """
    for name in ("red", "blue"):
        kube.create(widget(name, {}))
    operator = lab.run(source)
    for name in ("red", "blue"):
        operator.wait_for_log(
            rf"key=\S+/{name} .*manager test \(for .*\) keeps undoing data.colour"
        )


RIVALS = """
    def fought(value, **metadata):
        head = {{"apiVersion": "v1", "kind": "ConfigMap", "immutable": True}}
        return head | {{"metadata": {{"name": "fought", **metadata}}, "data": {{"v": value}}}}

    @app.reconcile("widgets", owns=["configmaps"])
    def insist(obj, ctx):
        record(at=__import__("time").monotonic())
        {write}

    @app.reconcile("configmaps")
    def rival(obj, ctx):
        if obj["data"]["v"] == "mine":
            ctx.delete(obj)
            if {replaces}:
                owners = obj["metadata"]["ownerReferences"]
                ctx.create(fought("theirs", ownerReferences=owners), owned=False)
"""


@pytest.mark.parametrize(
    ("write", "replaces"),
    [('ctx.ensure(fought("mine"))', False), ('ctx.apply(fought("mine"), recreate=True)', True)],
    ids=["deleted", "replaced"],
)
def test_a_fight_over_a_whole_object_slows_down_too(lab, kube, write, replaces):
    kube.create(widget("w"))
    operator = lab.run(RIVALS.format(write=write, replaces=replaces))
    operator.wait_for_log(r"insist.*keeps undoing the creation of ConfigMap \S+/fought")
    eventually(lambda: time.monotonic() - lab.records()[-1]["at"] > 1.5)
    assert "deletionTimestamp" not in operator.log


def test_an_object_that_the_key_itself_deletes_is_no_fight(lab, kube):
    source = """
        @app.reconcile("widgets", resync=0.01)
        def probe(obj, ctx):
            ctx.delete(ctx.apply({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a"}}))
            record()
    """
    kube.create(widget("w"))
    operator = lab.run(source)
    lab.wait_for_records(10)
    assert "keeps undoing" not in operator.log
