"""What only shows with owners in members, several hubs, or members that come and go."""

import json
import threading

import psutil
from support.objects import config_map, widget

from cluster.members.hub import HEAD, SPREAD, sizes
from harness.benchmark.member_replay import replayed_members
from reconciler.manifests.member_secret import member_secret
from reconciler.testing import eventually

REPORTING = """
    from reconciler import OWN_NAMESPACE

    owns = [
        Watch("configmaps", namespace=OWN_NAMESPACE),
        Watch("configmaps", clusters=members, anywhere=True),
    ]

    @app.reconcile("configmaps", labels="source", clusters=members, owns=owns)
    def report(obj, ctx):
        name, data = f"from-{ctx.cluster}", {"size": obj["data"]["size"]}
        if data["size"] != "0":
            ctx.home.apply(config(name, data, namespace=OWN_NAMESPACE))
            for member in ctx.clusters(members):
                member.apply(config(name, data))
        ctx.prune()
"""


def test_a_key_in_a_member_owns_children_at_home_and_in_other_members(start, kube, members):
    def copies():
        operator.settle()
        return [sizes(one).get("from-east") for one in (kube, members.east, members.west)]

    members.add("east")
    members.add("west")
    members.east.create(config_map("a", {"size": "1"}, labels={"source": ""}))
    operator = start(REPORTING, rbac=True)
    assert copies() == ["1"] * 3

    # This is a stored format.
    for one in (kube, members.west):
        marks = one.get("configmaps", "from-east")["metadata"]["annotations"]
        assert marks["sharded-reconciler/owner-member"] == "east"
        assert marks["sharded-reconciler/owner"] == f"v1 ConfigMap {kube.namespace}/a"
    record = members.east.get("configmaps", "a")["metadata"]["annotations"]["test/remote-children"]
    places = [[name, "configmaps", kube.namespace] for name in ("@home", "west")]
    assert json.loads(record) == {"report": places}

    for one in (kube, members.west):
        one.delete("configmaps", "from-east")
        assert copies() == ["1"] * 3
    members.east.patch("configmaps", "a", {"data": {"size": "0"}})
    assert copies() == [None] * 3
    members.east.patch("configmaps", "a", {"data": {"size": "2"}})
    assert copies() == ["2"] * 3
    members.east.delete("configmaps", "a")
    eventually(lambda: "a" not in sizes(members.east))
    assert sizes(kube) == sizes(members.west) == {}
    assert "WARNING" not in operator.log


def test_two_hubs_share_a_member_and_an_orphan_is_reported_by_its_own(lab, start, kube, members):
    source = """
    @app.reconcile("configmaps", labels="source", owns=[Watch("configmaps", clusters=members)])
    def spread(obj, ctx):
        for member in ctx.clusters(members):
            member.apply(config(obj["data"]["size"], obj["data"]))
        ctx.prune()
    """
    other, east = members.planes["west"], members.planes["east"]
    members.add("east")
    members.west.apply(member_secret("east", {"fleet": "true"}, str(east.kubeconfig), None))
    for hub, size in ((kube, "1"), (members.west, "2")):
        hub.create(config_map("same", {"size": size}, labels={"source": ""}))
    first = start(source)
    second = lab.run(HEAD + source, env={"HUB": kube.namespace}, kubeconfig=other.kubeconfig)
    eventually(lambda: sizes(members.east) == {"1": "1", "2": "2"})
    members.west.patch("configmaps", "same", {"data": {"size": "3"}})
    eventually(lambda: sizes(members.east) == {"1": "1", "3": "3"})

    first.kill()
    kube.patch("configmaps", "same", {"metadata": {"finalizers": None}})
    kube.delete("configmaps", "same")
    first = start(source)
    first.wait_for_log(
        rf"{kube.namespace}/1 belongs to ConfigMap \S+/same, which is gone", timeout=90
    )
    assert sizes(members.east) == {"1": "1", "3": "3"}
    assert first.log.count("which is gone") == 1
    assert "WARNING" not in second.log


def test_a_slow_member_has_the_last_edit_once_it_is_quick_again(start, kube, members):
    proxy, is_quick = members.add_behind_proxy("east"), threading.Event()
    members.add("west")
    for number in range(30):
        kube.create(widget(f"w{number}", {"size": 1}))
    start(SPREAD).settle()
    proxy.on().before(lambda request: is_quick.wait(1.5))
    for size in (2, 3):
        for number in range(30):
            kube.patch("widgets", f"w{number}", {"spec": {"size": size}})
        eventually(lambda size=size: set(sizes(members.west).values()) == {str(size)})
    is_quick.set()
    eventually(lambda: set(sizes(members.east).values()) == {"3"})


def test_members_that_leave_take_their_sockets_and_entries_along(
    start, lab, kube, control_plane, tmp_path
):
    source = """
    @app.reconcile("configmaps", clusters=members)
    def each(obj, ctx):
        ctx.list("secrets", live=True)
    """

    def sockets():
        family = psutil.Process(operator.pid)
        found = (it for one in [family, *family.children(True)] for it in one.net_connections())
        return sum(it.raddr[1:] == (server.server_port,) for it in found)

    names = [f"m{number}" for number in range(5)]
    with replayed_members(control_plane) as server:
        operator = start(source, "--workers=2")
        for _ in range(2):
            for name in names:
                server.add(kube, name, tmp_path)
            operator.settle()
            assert sockets() >= len(names)
            assert "m0" in lab.command("status")
            for name in names:
                kube.delete("secrets", name)
            eventually(lambda: sockets() == 0)
            assert "m0" not in lab.command("status", "--json")


def test_the_member_past_the_limit_is_refused_alone(start, kube):
    for number in range(1001):
        metadata = {"name": f"m{number:04}", "labels": {"fleet": "true"}}
        kube.create({"apiVersion": "v1", "kind": "Secret", "metadata": metadata})
    operator = start(SPREAD)
    operator.wait_for_log(r"/m1000 is refused. There are 1,000 members already")
    assert operator.log.count("members already") == 1
    operator.kill()
    kube.request("DELETE", f"/api/v1/namespaces/{kube.namespace}/secrets")


def test_a_child_follows_its_owners_member_to_a_new_name_and_is_reported_when_that_leaves(
    start, kube, members
):
    source = """
    from reconciler import OWN_NAMESPACE

    owns = [Watch("configmaps", namespace=OWN_NAMESPACE)]

    @app.reconcile("configmaps", labels="source", clusters=members, owns=owns)
    def report(obj, ctx):
        ctx.home.ensure(config("once", {"size": "1"}, namespace=OWN_NAMESPACE))
    """
    members.add("east")
    members.add("west")  # With no member at all, the controller would watch nothing.
    members.east.create(config_map("a", {}, labels={"source": ""}))
    operator = start(source, rbac=True)
    operator.settle()
    kube.delete("secrets", "east")
    members.add("orient", members.planes["east"].kubeconfig)
    operator.settle()
    kube.delete("configmaps", "once")
    eventually(lambda: sizes(kube) == {"once": "1"})
    kube.delete("secrets", "orient")
    operator.wait_for_log(
        r"/once belongs to ConfigMap orient:\S+, whose cluster has left", timeout=90
    )
