"""Whatever the server does to a watch, it shows while it lasts and ends unaided."""

from functools import partial

import pytest
from support.objects import config_map, crd, custom_object, widget
from support.operators import RECORDER
from support.watch_rig import watching

from reconciler.testing import eventually

CRDS = "customresourcedefinitions.apiextensions.k8s.io"
PROBE = {"limit": "1"}
TWO_KINDS = (
    RECORDER
    + """
    @app.reconcile("configmaps")
    def maps(obj, ctx):
        record(name=obj["metadata"]["name"])
"""
)


@pytest.fixture
def rig_for(proxy, control_plane, namespace):
    return partial(watching, proxy, control_plane.token, namespace)


@pytest.mark.parametrize("from_the_start", [True, False])
def test_a_401_and_then_a_403_for_one_kind_show_and_pass(lab, kube, proxy, from_the_start):
    unauthorized, forbidden = proxy.on(None, "widgets"), proxy.on(None, "widgets")
    if from_the_start:
        unauthorized.answer(401)
    operator = lab.run(TWO_KINDS, kubeconfig=proxy.kubeconfig)
    if not from_the_start:
        watch = proxy.watch("widgets")
        unauthorized.answer(401)
        watch.end()
    forbidden.answer(403)

    for rule, advice in ((unauthorized, "rejected the credentials"), (forbidden, "Grant")):
        operator.wait_for_log(f"Cannot watch widgets.*{advice}")
        name = f"during-{rule.hits[0].status}"
        kube.create(widget(f"widget-{name}"))
        kube.create(config_map(name))
        lab.wait_for_records(name=name)
        assert not lab.records(name=f"widget-{name}")
        assert " again" not in operator.log
        rule.release()
    lab.wait_for_records(name="widget-during-401")
    lab.wait_for_records(name="widget-during-403")
    operator.wait_for_log("Watching widgets.* again")
    assert "Cannot watch configmaps" not in operator.log


def test_a_problem_is_set_while_a_watch_fails_and_only_then(rig_for, kube, proxy):
    with rig_for("widgets", "configmaps") as rig:
        informer, store = rig.informer("widgets"), rig.store("widgets")
        proxy.watch("widgets").inject_error(410)  # Routine, as is a clean end.
        eventually(lambda: informer.lists == 2 or store.problem)
        assert store.problem is None

        watch = proxy.watch("widgets")
        refusal = proxy.on("watch", "widgets").stream_error(403)
        watch.end()
        assert "403" in eventually(lambda: store.problem)
        failures = informer.failures
        eventually(lambda: informer.failures > failures or not store.problem)
        assert store.problem and store.refused and store.synced
        assert rig.store("configmaps").problem is None

        refusal.release()
        kube.create(widget("a"))
        eventually(lambda: "a" in rig.cached("widgets"))
        rig.wait_until_healthy("widgets")
        assert not store.refused


def test_no_part_of_a_list_is_served_when_its_continue_token_expires(
    rig_for, kube, proxy, monkeypatch
):
    monkeypatch.setattr("reconciler.dispatcher.clusters.lister.PAGE_SIZE", 2)
    for name in "abc":
        kube.create(widget(name))
    proxy.on("list", "widgets", times=1).expire_continue()
    second_start = proxy.on("list", "widgets", query={"limit": "8"}).hold()
    with rig_for("widgets") as rig:
        second_start.wait_for_hits()
        assert not (rig.store("widgets").synced or rig.cached("widgets") or rig.changes)
        kube.delete("widgets", "a")  # It was on the page that did arrive.
        second_start.release()
        rig.wait_until_healthy("widgets")
        assert rig.changes == [("ADDED", "b"), ("ADDED", "c")]


@pytest.mark.parametrize("status", [403, 406, 500])
def test_a_refused_rewind_probe_falls_back_to_a_list(rig_for, kube, proxy, status):
    probes = proxy.on("list", "widgets", query=PROBE).answer(status)
    with rig_for("widgets") as rig:
        watch = proxy.watch("widgets")
        watch.stall()
        kube.create(widget("a"))
        watch.cut()
        eventually(lambda: "a" in rig.cached("widgets"))
        rig.wait_until_healthy("widgets")
        assert (len(probes.hits), rig.informer("widgets").lists) == (1, 2)


def test_a_role_for_one_name_is_enough_to_resume_a_cut_watch(lab, kube, proxy, service_account):
    account = service_account()
    account.grant("widgets.example.com", ["list", "watch"], name="a")
    kube.create(widget("a", {"size": 1}))
    source = RECORDER.replace('("widgets")', '("widgets", fields="metadata.name=a")')
    lab.run(source, kubeconfig=proxy.kubeconfig_for({"token": account.token}))
    watch = proxy.watch("widgets")
    watch.stall()
    kube.patch("widgets", "a", {"spec": {"size": 2}})
    watch.cut()
    lab.wait_for_records(size=2)
    assert [probe.status for probe in proxy.requests("list", "widgets", query=PROBE)] == [200]


def test_a_crd_that_is_deleted_is_awaited_and_may_come_back_in_another_version(
    lab, kube, namespace, control_plane
):
    group = f"{namespace}.example.com"
    definition, sprocket = crd("Sprocket", group=group), partial(custom_object, "Sprocket")
    control_plane.apply_objects([definition])
    kube.create(sprocket("before", group=group))
    operator = lab.run(RECORDER.replace('"widgets"', f'"sprockets.{group}"'))
    lab.wait_for_records(name="before")

    for count, version in enumerate(["v1", "v2"], 1):
        kube.delete(CRDS, f"sprockets.{group}")
        operator.wait_for_log("Cannot watch sprockets.*Waiting for it to be installed", count=count)
        definition["spec"]["versions"][0]["name"] = version
        control_plane.apply_objects([definition])
        kube.create(sprocket(version, group=group) | {"apiVersion": f"{group}/{version}"})
        lab.wait_for_records(name=version, timeout=60)
        operator.wait_for_log("Watching sprockets.* again")
    kube.delete(CRDS, f"sprockets.{group}")
    assert operator.stop() == 0
    assert "Traceback" not in operator.log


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
