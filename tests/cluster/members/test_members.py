"""A hub and two members, each a real control plane."""

import json

import pytest
from support.command import run_command
from support.objects import config_map, crd, custom_object, widget
from support.paths import ROOT

from cluster.members.hub import ASYNC_SPREAD, SPREAD, edit, ready_of, sizes
from reconciler.api.operator import registry_of
from reconciler.api.target import load_operator
from reconciler.kube.documents.reader import read_documents
from reconciler.testing import eventually


@pytest.mark.parametrize("source", [SPREAD, ASYNC_SPREAD], ids=["blocking", "async"])
def test_children_follow_their_owner_into_the_members_and_out_again(start, kube, members, source):
    members.add("east", env="prod")
    operator = start(source)
    owner = kube.create(widget("w", {"size": 1}))
    operator.settle()
    members.add("west")
    operator.settle()
    assert sizes(members.east) == sizes(members.west) == {"w": "1"}

    # What is stored on both sides must stay readable by every later release.
    child, stored = (
        members.east.get("configmaps", "w")["metadata"],
        kube.get("widgets", "w")["metadata"],
    )
    assert "ownerReferences" not in child
    assert child["labels"] == {
        "sharded-reconciler/owner-uid": owner["metadata"]["uid"],
        "sharded-reconciler/owner-cluster": kube.get("namespaces", "kube-system")["metadata"][
            "uid"
        ],
    }
    assert child["annotations"] == {
        "sharded-reconciler/owner": f"example.com/v1 Widget {kube.namespace}/w",
        "test/made-by-controller": "spread",
    }
    assert stored["finalizers"] == ["test/remote-children"]
    places = [[name, "configmaps", kube.namespace] for name in ("east", "west")]
    assert json.loads(stored["annotations"]["test/remote-children"]) == {"spread": places}

    members.east.patch("configmaps", "w", {"data": {"size": "drifted"}})
    members.west.delete("configmaps", "w")
    operator.settle()
    assert sizes(members.east) == sizes(members.west) == {"w": "1"}

    operator.kill()
    edit(kube, text="env=prod")
    operator = start(source)
    operator.settle()
    assert (sizes(members.east), sizes(members.west)) == ({"w": "1"}, {})
    assert "west" not in kube.get("widgets", "w")["metadata"]["annotations"]["test/remote-children"]

    kube.delete("widgets", "w")
    operator.settle()
    assert kube.list("widgets") == members.east.list("configmaps") == []
    assert "WARNING" not in operator.log
    assert "ERROR" not in operator.log


def test_a_dead_member_holds_up_no_other_and_only_the_deletion_of_what_it_has(
    start, lab, kube, members
):
    members.add("east")
    members.add("west")
    kube.create(widget("w", {"size": 1}))
    operator = start(SPREAD)
    operator.settle()
    members.planes["east"].stop_api_server()
    edit(kube, size=2)
    eventually(lambda: sizes(members.west) == {"w": "2"})
    eventually(lambda: "Cluster east is unreachable" in ready_of(kube)["message"])

    operator.kill()
    operator = start(SPREAD)
    edit(kube, size=3)
    eventually(lambda: sizes(members.west) == {"w": "3"})
    status = json.loads(lab.command("status", "--json"))
    assert status["ready"]
    assert [(it["name"], it["state"]) for it in status["members"]] == [
        ("east", "unreachable"),
        ("west", "reachable"),
    ]
    assert "east: No answer" in lab.command("status")

    members.planes["east"].start_api_server()
    eventually(lambda: sizes(members.east) == {"w": "3"})
    members.planes["east"].stop_api_server()
    kube.delete("widgets", "w")
    eventually(lambda: sizes(members.west) == {})
    eventually(lambda: "Its children in east cannot be deleted" in ready_of(kube)["message"])
    assert "delete that cluster's Secret" in lab.command("explain", "spread", f"{kube.namespace}/w")
    kube.delete("secrets", "east")
    eventually(lambda: kube.list("widgets") == [])

    members.planes["east"].start_api_server()
    assert sizes(members.east) == {"w": "3"}


@pytest.mark.parametrize("fault", ["silent", "401", "403"])
def test_a_member_that_stalls_or_refuses_costs_the_later_ones_nothing(start, kube, members, fault):
    proxy = members.add_behind_proxy("east")
    members.add("west")
    for number in range(40):
        kube.create(widget(f"w{number}", {"size": 1}))
    operator = start(SPREAD)
    operator.settle()
    rule = proxy.on("patch" if fault == "403" else None)
    rule.hold() if fault == "silent" else rule.answer(int(fault))
    for number in range(40):
        kube.patch("widgets", f"w{number}", {"spec": {"size": 2}})
    eventually(lambda: set(sizes(members.west).values()) == {"2"}, timeout=20)
    assert set(sizes(members.east).values()) == {"1"}
    rule.release()
    eventually(lambda: set(sizes(members.east).values()) == {"2"})


IN_MEMBERS = """
    def tidy(obj, ctx):
        record(finalized=ctx.key)

    @app.reconcile("configmaps", labels="source", clusters=members, owns=["secrets"], finalize=tidy)
    def beside(obj, ctx):
        from kubernetes.client import CoreV1Api

        name, namespace = obj["metadata"]["name"], obj["metadata"]["namespace"]
        assert CoreV1Api(ctx.api_client).read_namespaced_config_map(name, namespace)
        shared = ctx.home.get("configmaps", "shared")
        ctx.home.track(shared, on="any")
        data = {"cluster": ctx.cluster, "key": ctx.key, "shared": shared["data"]["size"]}
        secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}}
        ctx.apply(secret | {"stringData": data})
        ctx.prune()
        ctx.event("Done", "It is there.")

    @app.events("configmaps", labels="source", clusters=members)
    def audit(event, ctx):
        record(type=event.type, key=ctx.key)
"""


def test_a_controller_runs_in_each_member_and_a_replaced_one_starts_afresh(
    start, lab, kube, members
):
    import base64

    def told(member):
        data = member.get("secrets", "a")["data"]
        return {name: base64.b64decode(value).decode() for name, value in data.items()}

    kube.create(config_map("shared", {"size": "1"}))
    for one in (kube, members.east, members.west):
        one.create(config_map("a", {}, labels={"source": ""}))
    members.add("east")
    operator, key = start(IN_MEMBERS), f"east:{kube.namespace}/a"
    operator.settle()
    kube.patch("configmaps", "shared", {"data": {"size": "2"}})
    operator.settle()
    assert told(members.east) == {"cluster": "east", "key": key, "shared": "2"}
    assert members.east.get("secrets", "a")["metadata"]["ownerReferences"][0]["name"] == "a"
    assert "finalizers" not in kube.get("configmaps", "a")["metadata"]
    eventually(lambda: members.east.list("events", fields="reason=Done"))
    assert "succeeded" in lab.command("explain", "beside", key)

    members.add("east", members.planes["west"].kubeconfig)
    eventually(lambda: told(members.west) == {"cluster": "east", "key": key, "shared": "2"})
    members.east.delete("configmaps", "a")
    operator.settle()
    assert not lab.records(finalized=key)
    members.west.delete("configmaps", "a")
    lab.wait_for_records(finalized=key)
    lab.wait_for_records(type="DELETED")
    kube.delete("secrets", "east")
    operator.settle()
    assert [one["type"] for one in lab.records(key=key) if one["type"] != "MODIFIED"] == [
        "ADDED",
        "ADDED",
        "DELETED",
    ]
    assert "ERROR" not in operator.log


def test_a_bad_secret_is_refused_alone_and_a_bad_edit_keeps_what_works(
    start, kube, members, control_plane
):
    def refusal(name):
        events = kube.list("events", fields=f"reason=KubeconfigRefused,involvedObject.name={name}")
        return events[-1]["message"]

    members.add("east")
    members.add("twin", members.planes["east"].kubeconfig)
    members.add("home", control_plane.kubeconfig)
    kube.create(widget("w", {"size": 1}))
    operator = start(SPREAD)
    operator.settle()
    assert f"same cluster as the Secret {kube.namespace}/east" in eventually(
        lambda: refusal("twin")
    )
    assert "own cluster" in eventually(lambda: refusal("home"))
    eventually(lambda: ready_of(kube)["status"] == "True")

    kube.patch("secrets", "east", {"stringData": {"kubeconfig": "token: hunter-two"}})
    assert "The credentials that worked stay in use." in eventually(lambda: refusal("east"))
    edit(kube, size=2)
    operator.settle()
    assert (sizes(members.east), sizes(kube)) == ({"w": "2"}, {})
    assert "hunter" not in operator.log + refusal("east")


def test_a_kind_that_one_member_lacks_is_taken_up_when_it_comes(start, lab, kube, members):
    source = """
    @app.reconcile("gizmos.example.com", clusters=members)
    def gizmos(obj, ctx):
        record(key=ctx.key)

    @app.reconcile("widgets")
    def widgets(obj, ctx):
        record(served=[it.name for it in ctx.clusters(members) if it.serves("gizmos.example.com")])
    """
    members.add("east")
    members.add("west")
    kube.create(widget("w", {}))
    operator = start(source)
    operator.settle()
    assert lab.records(served=[])
    members.planes["west"].apply_objects([crd("Gizmo")])
    members.west.create(custom_object("Gizmo", "g"))
    lab.wait_for_records(key=f"west:{kube.namespace}/g")
    lab.wait_for_records(served=["west"])


def test_a_child_in_another_namespace_is_kept_pruned_and_deleted(start, kube):
    source = """
    @app.reconcile("widgets", owns=[Watch("configmaps", anywhere=True)])
    def far(obj, ctx):
        for namespace in (os.environ["HUB"], os.environ["HUB"] + "-far"):
            ctx.apply(config(obj["spec"]["text"], {"size": "1"}, namespace=namespace))
        ctx.prune()
        ctx.set_status({"size": len(ctx.children("configmaps"))})
    """
    far = kube.in_namespace(f"{kube.namespace}-far")
    kube.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": far.namespace}})
    operator = start(source, "-n", f"{kube.namespace},{far.namespace}")
    kube.create(widget("w", {"text": "one"}))
    operator.settle()
    labels = far.get("configmaps", "one")["metadata"]["labels"]
    far.create(config_map("copy", {"size": "2"}, labels=labels))  # As another controller might.
    edit(kube, text="two")
    operator.settle()
    far.delete("configmaps", "two")
    operator.settle()
    assert (sizes(kube), sizes(far)) == ({"two": "1"}, {"two": "1", "copy": "2"})
    assert kube.get("widgets", "w")["status"]["size"] == 2
    kube.delete("widgets", "w")
    operator.settle()
    assert (kube.list("widgets"), sizes(far)) == ([], {"copy": "2"})
    kube.delete("namespaces", far.namespace)


def test_the_example_runs_with_only_the_rights_that_are_printed(
    run_operator, control_plane, kube, member_cluster, tmp_path
):
    example, east = ROOT / "examples/fleet/fleet.py", member_cluster("east", "fleet=true")
    printed = run_command(
        "manifests", example, "--member", "-n", east.namespace, cwd=tmp_path
    ).stdout
    for obj in read_documents(printed.encode()):
        east.apply(obj)
    path = f"/api/v1/namespaces/{east.namespace}/serviceaccounts/fleet/token"
    config = json.loads(east.kubeconfig.read_text())
    config["users"][0]["user"] = {
        "token": json.loads(east.request("POST", path, {}))["status"]["token"]
    }
    (tmp_path / "east").write_text(json.dumps(config))
    secret = run_command(
        "cluster-secret", "east", "--kubeconfig=east", "--labels=fleet=true", cwd=tmp_path
    )
    kube.apply(next(read_documents(secret.stdout.encode())))

    control_plane.apply_objects(registry_of(load_operator(str(example))).crds())
    operator, policies = run_operator(example, rbac=True), "policies.fleet.example.com"
    kube.create(next(read_documents((example.parent / "manifests/samples.yaml").read_bytes())))
    operator.settle()
    assert east.get("configmaps", "passwords")["data"] == {"shortest": "12"}
    assert kube.get(policies, "passwords")["status"]["members"] == {"east": "Applied"}
    assert "WARNING" not in operator.log
    east.stop()
    eventually(
        lambda: kube.get(policies, "passwords")["status"]["members"] == {"east": "Unreachable"}
    )
    east.start()
    kube.delete(policies, "passwords")
    eventually(lambda: kube.list(policies) == east.list("configmaps") == [])
