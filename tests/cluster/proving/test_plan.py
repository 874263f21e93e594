"""`reconciler plan` lists what would happen, and changes nothing."""

import json
import shutil

from support.objects import widget
from support.paths import ROOT

from reconciler.api.operator import registry_of
from reconciler.api.target import load_operator
from reconciler.kube.discovery import discover_sync
from reconciler.objects.differences import differences, spelled, without_bookkeeping
from reconciler.testing import eventually

PASSWORD = "correct-horse-battery"


def changes_of(ended):
    assert ended.returncode == 0, ended.stdout + ended.stderr
    return {
        (change["action"], change["resource"], change["key"].rpartition("/")[2]): {
            field["path"]: field.get("after") for field in change["fields"]
        }
        for key in json.loads(ended.stdout)["keys"]
        for change in key["changes"]
    }


def everything(kube):
    """But for other tests' namespaces, which are being deleted, and the server's own Leases."""
    kinds = {one.type.name: one.type for one in discover_sync(kube._connection.http).entries}
    found = {}
    for name, kind in kinds.items():
        for obj in json.loads(kube.request("GET", kind.path()))["items"] if kind.can_watch else ():
            metadata = obj["metadata"]
            namespace = metadata["name"] if name == "namespaces" else metadata.get("namespace", "")
            if namespace in ("", "default", "planned", kube.namespace):
                found[name, namespace, metadata["name"]] = obj
    return found


def test_the_plan_of_a_changed_database_operator_is_what_then_happens(
    plan, control_plane, run_operator, kube, tmp_path
):
    old, new = ROOT / "examples/database/database.py", tmp_path / "new/database.py"
    shutil.copytree(old.parent, new.parent)
    parts = new.with_name("database_parts.py")
    source = parts.read_text().replace('"listen_addresses": "*"', '"listen_addresses": "::"')
    parts.write_text(source.replace("postgres:17", "postgres:18"))
    source = new.read_text().replace(
        "    ctx.apply(service(db))\n", "    ctx.delete(service(db))\n"
    )
    extra = '    ctx.apply(config_map(db) | {"metadata": {"name": "spare"}})\n'
    new.write_text(source.replace("    grow_volumes(db, ctx)\n", extra))
    control_plane.apply_objects(registry_of(load_operator(str(old))).crds())
    running = run_operator(old)
    kube.create(
        {
            "apiVersion": "db.example.com/v1",
            "kind": "Database",
            "metadata": {"name": "shop"},
            "spec": {},
        }
    )
    for kind, name in (("statefulsets.apps", "shop"), ("jobs.batch", "shop-schema")):
        running.settle()
        kube.make_ready(kube.get(kind, name))
    running.settle()
    assert plan(old).stdout == "1 key: 0 with changes.\n"

    text, planned = plan(new).stdout, changes_of(plan(new, "--json"))
    assert (
        '~ spec.template.spec.containers[name=postgres].image: "postgres:17" -> "postgres:18"'
        in text
    )
    assert "+ listen_addresses = '::'" in text
    assert "It stops at a wait: StatefulSet shop " in text

    running.kill()
    before = everything(kube)
    run_operator(new).settle()
    after, happened = everything(kube), {}
    for place in (before | after).keys() - {
        it for it in before | after if it[0].startswith("events")
    }:
        states = [without_bookkeeping(one.get(place, {})) for one in (before, after)]
        if place not in after or place not in before:
            happened["create" if place in after else "delete", place[0], place[2]] = None
        elif fields := {spelled(it.place): it.after for it in differences(*states)}:
            happened["change", place[0], place[2]] = fields
    assert planned.keys() == happened.keys()
    assert len(happened) == 5
    for change, fields in happened.items():
        for path in (fields or {}).keys() | (planned[change].keys() if fields else set()):
            assert path.endswith("Time") or planned[change][path] == fields[path]


BUSY = """
    import base64
    from kubernetes import client, stream
    from reconciler import Watch

    def thing(kind, name, namespace=None, **fields):
        metadata = {"name": name, "namespace": namespace}
        return {"apiVersion": "v1", "kind": kind, "metadata": metadata, **fields}

    @app.lifespan
    def connect():
        record(ran="lifespan")
        yield

    @app.reconcile("widgets", owns=["configmaps"], finalize=print, ready="Ready", plan=True)
    def busy(obj, ctx):
        assert ctx.dry_run
        namespace, core = obj["metadata"]["namespace"], client.CoreV1Api(ctx.api_client)
        password = base64.b64decode(ctx.get("secrets", "login")["data"]["p"]).decode()
        ctx.log.error(password)
        print(password)
        ctx.apply(thing("ConfigMap", "new", data={"dropped": "1"}))
        made = ctx.apply(thing("ConfigMap", "new", data={"url": f"db://{password}"}))
        ctx.patch(made, {"data": {"more": "\\x1b[2J"}})
        assert ctx.get("configmaps", "new")["data"].keys() == {"url", "more"}
        assert [it["metadata"]["name"] for it in ctx.children("configmaps")] == ["new"]
        ctx.patch(ctx.get("secrets", "login"), {"stringData": {"p": "another-password"}})
        ctx.apply(thing("Namespace", "planned"), owned=False)
        ctx.apply(thing("ConfigMap", "inside", "planned", data={"a": "1"}), owned=False)
        ctx.delete(ctx.get("configmaps", "doomed"))
        ctx.event("Planned", "Nobody should see this.")
        core.create_namespaced_config_map(namespace, thing("ConfigMap", "by-client"))
        assert core.read_namespaced_config_map("by-client", namespace).metadata.uid
        core.patch_namespaced_config_map("patched", namespace, {"data": {"a": "2"}})
        core.patch_namespaced_config_map("patched", namespace, {"data": {"b": "3"}})
        options = client.V1DeleteOptions(grace_period_seconds=0)
        core.delete_namespaced_config_map("with-options", namespace, body=options)
        core.delete_collection_namespaced_secret(namespace)
        ctx.set_status({"size": 1})

    @app.reconcile("widgets", plan=True)
    def shell(obj, ctx):
        core = client.CoreV1Api(ctx.api_client)
        stream.stream(core.connect_get_namespaced_pod_exec, "pod", "default", command=["ls"])

    @app.reconcile("widgets", plan=True)
    def stateful(obj, ctx):
        ctx.state

    def sum_of(obj, ctx):
        return obj["metadata"]["namespace"] + "/sum"

    @app.aggregate([Watch("widgets", to=sum_of)], plan=True)
    async def total(key, ctx):
        await ctx.apply(thing("ConfigMap", "sum", data={"n": str(len(await ctx.list("widgets")))}))

    @app.reconcile("widgets")
    def unasked(obj, ctx):
        record(ran="unasked")
"""


def test_a_plan_changes_nothing_and_shows_no_secret(plan, lab, kube):
    kube.create(widget("w", {}))
    login = {"metadata": {"name": "login"}, "stringData": {"p": PASSWORD}}
    kube.create({"apiVersion": "v1", "kind": "Secret", **login})
    for name in ("doomed", "patched", "with-options"):
        kube.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}})
    target, before = lab.write(BUSY), everything(kube)

    whole = plan(target)
    planned = changes_of(plan(target, "--json", "--controller=busy", "--controller=total"))
    assert everything(kube) == before
    assert lab.records() == []

    assert dict.fromkeys(planned) == dict.fromkeys(
        [
            ("change", "widgets.example.com", "w"),
            ("change", "secrets", "login"),
            ("change", "configmaps", "patched"),
            *(("create", "configmaps", name) for name in ("new", "inside", "by-client", "sum")),
            ("create", "namespaces", "planned"),
            *(("delete", "configmaps", name) for name in ("doomed", "with-options")),
            ("call", "secrets", ""),
        ]
    )
    own = planned["change", "widgets.example.com", "w"]
    assert own["metadata.finalizers[0]"] == "test/finalizer"
    assert own["status.size"] == 1
    assert planned["change", "configmaps", "patched"] == {"data.a": "2", "data.b": "3"}
    assert planned["create", "configmaps", "sum"]["data.n"] == "1"
    assert whole.returncode == 1
    for text in (
        '+ data.url: "db://(hidden)"',
        '~ data.p: "(hidden)" -> "(hidden)"',
        "planned/inside (as given, since the server cannot try it yet)",
        "A plan refuses exec, which has no dry run.",
        "write @app.lifespan(plan=True)",
        "Left out unasked: It lacks plan=True.",
        "4 keys: 2 with changes, 2 failed.",
    ):
        assert text in whole.stdout
    assert not any(it in whole.stdout + whole.stderr for it in (PASSWORD, "another-pass", "\x1b"))


JOB = """
    @app.lifespan(plan=True)
    def settings():
        yield "{image}"

    @app.reconcile("widgets", owns=["jobs.batch", "configmaps"], plan=True)
    def jobs(obj, ctx):
        pod = {{"restartPolicy": "Never", "containers": [{{"name": "a", "image": ctx.state}}]}}
        job = {{"apiVersion": "batch/v1", "kind": "Job", "metadata": {{"name": "job"}}}}
        ctx.apply(job | {{"spec": {{"template": {{"spec": pod}}}}}}, recreate=True)
        for name in {first}:
            ctx.apply({{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {{"name": name}}}})
        ctx.prune()

    @app.reconcile("widgets", owns=["configmaps"], plan=True)
    def others(obj, ctx):
        for name in {second}:
            ctx.get("configmaps", name)
"""


def test_it_shows_what_is_recreated_and_pruned(plan, lab, kube):
    kube.create(widget("w", {}))
    lab.run(JOB.format(image="one", first=["old", "moved"], second=[]))
    eventually(lambda: kube.get("configmaps", "moved"))
    new = lab.write(JOB.format(image="two", first=[], second=["moved"]), "new.py")
    assert changes_of(plan(new, "--json")) == {
        ("replace", "jobs.batch", "job"): {"spec.template.spec.containers[name=a].image": "two"},
        ("delete", "configmaps", "old"): {},
    }
    assert "has the key nobody" in plan(new, "--key=nobody").stderr


def test_it_shows_what_a_successor_loses_and_has_a_second_write_judged(plan, lab, kube):
    source = """
        def config(name, **data):
            head = {"apiVersion": "v1", "kind": "ConfigMap"}
            return head | {"metadata": {"name": name}, "data": data}

        @app.reconcile("widgets", plan=True)
        def replace(obj, ctx):
            ctx.delete(config("old"))
            ctx.create(config("old", url="from-secret"))
            ctx.patch(ctx.create(config("new")), {"data": {"bad key!": "1"}})
    """
    kube.create(widget("w", {}))
    head = {"apiVersion": "v1", "metadata": {"name": "old"}}
    kube.create(head | {"kind": "Secret", "stringData": {"p": PASSWORD}})
    kube.create(head | {"kind": "ConfigMap", "data": {"lost": "1", "url": f"db://{PASSWORD}"}})
    ended = plan(lab.write(source))
    assert '- data.lost: "1"' in ended.stdout
    assert '~ data.url: "db://(hidden)" -> "from-secret"' in ended.stdout
    assert "bad key!" in ended.stdout.partition("It fails")[2]
    assert ended.returncode == 1
