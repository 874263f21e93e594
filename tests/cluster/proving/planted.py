"""Operators that each have one bug, which no test without a fault would show, and sound ones."""

import secrets
import uuid

from kubernetes.client import CoreV1Api

from reconciler import Conflict, Operator, Permanent, checksum

PASSWORD = f"hunter-{secrets.token_hex()}"


def config(name=None, data=None, **metadata):
    metadata |= {"name": name} if name else {}
    return {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": metadata,
        "data": data or {"a": "1"},
    }


def secret(name, value):
    metadata = {"name": name}
    return {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"p": value}}


def status_of(obj):
    return obj.get("status") or {}


def operator(name, **options):
    def register(handler):
        globals()[name] = app = Operator("shaken")
        return app.reconcile("widgets", owns=["configmaps", "secrets"], **options)(handler)

    return register


@operator("second_write_skipped")
def both_or_none(obj, ctx):
    if ctx.get("configmaps", "first") is None:
        ctx.create(config("first"))
        ctx.create(config("second"))


@operator("name_recorded_late")
def generate(obj, ctx):
    if "child" not in status_of(obj):
        made = ctx.create(config(generateName="job-"))
        ctx.set_status({"child": made["metadata"]["name"]})


@operator("own_random_name")
def invent(obj, ctx):
    if "child" not in status_of(obj):
        ctx.set_status({"child": (name := f"run-{uuid.uuid4()}")})
        ctx.apply(config(name))


@operator("status_before_work")
def boast(obj, ctx):
    if status_of(obj).get("phase") != "Done":
        ctx.set_status({"phase": "Done"})
        ctx.flush_status()
        ctx.apply(config("work"))


cleanup_on_event = Operator("shaken")


@cleanup_on_event.events("widgets")
def follow(event, ctx):
    if event.type == "DELETED":
        ctx.delete(config("registration"))
    else:
        ctx.apply(config("registration"), owned=False)


@operator("passwords_apart")
def share_password(obj, ctx):
    password = f"hunter-{secrets.token_hex()}"
    ctx.ensure(secret("server", password))
    ctx.ensure(secret("client", password))


@operator("password_rotated")
def new_password_each_start(obj, ctx):
    ctx.apply(secret("server", PASSWORD))


@operator("counted_twice")
def count_up(obj, ctx):
    if status_of(obj).get("seen") != obj["metadata"]["generation"]:
        tally = ctx.ensure(config("tally", {"edits": "0"}))
        ctx.patch(tally, {"data": {"edits": str(int(tally["data"]["edits"]) + 1)}})
        ctx.set_status({"seen": obj["metadata"]["generation"]})


@operator("error_swallowed")
def try_once(obj, ctx):
    try:
        ctx.apply(config("work"))
    except Exception:
        ctx.log.warning("Never mind.")


@operator("gives_up")
def give_up(obj, ctx):
    try:
        ctx.apply(config("work"))
    except Exception as error:
        raise Permanent("It cannot be done.") from error


@operator("create_not_repeatable", on="generation")
def create_blindly(obj, ctx):
    name = f"size-{obj['spec']['size']}"
    CoreV1Api(ctx.api_client).create_namespaced_config_map(
        obj["metadata"]["namespace"], config(name)
    )


@operator("checksum_left_stale")
def roll_on_change(obj, ctx):
    data = {"url": f"w.{obj['metadata']['namespace']}.svc:{obj['spec']['size']}"}
    if (ctx.get("configmaps", "settings") or {}).get("data") != data:
        ctx.apply(config("pods", {"checksum": checksum(ctx.apply(config("settings", data)))}))


last_child = {}


@operator("state_in_memory")
def replace_child(obj, ctx):
    name = f"size-{obj['spec']['size']}"
    ctx.apply(config(name))
    if last_child.get(ctx.key, name) != name:
        ctx.delete(config(last_child[ctx.key]))
    last_child[ctx.key] = name


def unregister(obj, ctx):
    ctx.delete(config("registration"))


@operator("sound", finalize=unregister, ready="Ready")
def do_it_right(obj, ctx):
    size = str(obj["spec"]["size"])
    stored = ctx.ensure(secret("server", secrets.token_hex()))
    ctx.apply(config(f"size-{size}", {"size": size, "secret": stored["metadata"]["uid"]}))
    ctx.apply(config("registration"), owned=False)
    jobs = [it for it in ctx.children("configmaps") if it["metadata"].get("generateName")]
    job = jobs[0] if jobs else ctx.create(config(generateName="job-"))
    ctx.prune(keep=[job])
    ctx.set_status({"job": job["metadata"]["name"]})


sound_async = Operator("shaken")


@sound_async.reconcile("widgets", owns=["configmaps"], backoff=(60, 60))
async def do_it_later(obj, ctx):
    try:
        await ctx.create(config("once"))
    except Conflict:
        ctx.log.debug("It is there.")
    ctx.set_status({"size": obj["spec"]["size"], "by": secrets.token_hex()})
