"""A busy server, an expired watch and a late CRD cause no needless list and no exit."""

from functools import partial

import pytest
from support.objects import crd, custom_object, widget
from support.operators import RECORDER
from support.watch_rig import watching

from reconciler.testing import eventually


@pytest.fixture
def rig_for(proxy, control_plane, namespace):
    return partial(watching, proxy, control_plane.token, namespace)


def test_a_takeover_while_a_watch_waits_out_a_429_costs_no_relist(rig_for, kube, proxy):
    with rig_for("widgets") as rig:
        watch = proxy.watch("widgets")
        proxy.on("watch", "widgets", times=1).answer(429, retry_after=200)
        watch.end()
        eventually(lambda: rig.store("widgets").problem)
        kube.create(widget("a"))
        rig.submit(rig.watches.catch_up()).result(60)
        assert "a" in rig.cached("widgets") and rig.informer("widgets").lists == 1


def test_a_store_does_not_answer_between_an_expiry_and_its_new_list(rig_for, proxy):
    with rig_for("widgets") as rig:
        watch, held = proxy.watch("widgets"), proxy.on("list", "widgets").hold()
        watch.inject_error(410)
        held.wait_for_hits()
        assert not rig.store("widgets").follows
        held.release()
        eventually(lambda: rig.store("widgets").follows)


def test_a_selector_that_a_late_crd_refuses_stops_no_other_controller(
    lab, kube, namespace, control_plane
):
    group = f"{namespace}.example.com"
    late = f"app.reconcile('sprockets.{group}', name='late', fields='spec.size=big')(widgets)"
    operator = lab.run(f"{RECORDER}\n    {late}")
    definition = crd("Sprocket", group=group)
    control_plane.apply_objects([definition])
    kube.create(custom_object("Sprocket", "chosen", {"size": "big"}, group=group))
    operator.wait_for_log("Cannot watch sprockets.*spec.size.*Retrying")
    kube.create(widget("a"))
    lab.wait_for_records(name="a")

    spec = {"type": "object", "properties": {"size": {"type": "string"}}}
    definition["spec"]["versions"][0] |= {
        "schema": {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}},
        "selectableFields": [{"jsonPath": ".spec.size"}],
    }
    kube.apply(definition)
    lab.wait_for_records(name="chosen")
    kube.delete("customresourcedefinitions", f"sprockets.{group}")
