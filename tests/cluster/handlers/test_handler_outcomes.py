"""What a handler returns or raises, and what the log then says."""

import base64
import json
import re

from support.objects import config_map, widget

from reconciler.testing import eventually

RETRYING = """
    from reconciler import Permanent, Requeue

    class Seconds(float):
        pass

    @app.reconcile("widgets")
    def widgets(obj, ctx):
        name = obj["metadata"]["name"]
        record(name=name)
        if name == "give-up":
            ctx.set_status({"phase": "Failed"})
            raise Permanent("hopeless")
        return Requeue(after=10**30 if name == "sleep" else Seconds(0.2))
"""


def test_a_requeue_waits_as_it_asks_and_giving_up_keeps_the_status(lab, kube):
    operator = lab.run(RETRYING)
    for name in ("sleep", "give-up", "requeue"):
        kube.create(widget(name))
    first, second = lab.wait_for_records(2, name="requeue")[:2]
    assert second["time"] - first["time"] >= 0.2
    operator.wait_for_log("give-up.*waits for its next change: hopeless")
    assert kube.get("widgets", "give-up")["status"] == {"phase": "Failed"}
    assert len(lab.records(name="sleep")) == len(lab.records(name="give-up")) == 1


LOGGING = """
    import logging
    from reconciler import Watch

    def helper():
        raise KeyError("mine")

    def grouped(ctx):
        try:
            ctx.get("pods", "")
        except ValueError as error:
            raise ExceptionGroup("several", [error]) from None

    def read_with_client(ctx):
        from kubernetes.client import CoreV1Api
        namespace = ctx.key.split("/")[0]
        record(read=list(CoreV1Api(ctx.api_client).read_namespaced_secret("s", namespace).data))

    def secret(ctx):
        return ctx.get("secrets", "s")

    CASES = {
        "log": lambda ctx: ctx.log.info("from %s", ctx.key) or logging.info("plain\\nline"),
        "raises": lambda ctx: helper(),
        "group": grouped,
        "exits": lambda ctx: __import__("sys").exit(3),
        "client": read_with_client,
        "returns": lambda ctx: {"ready": True},
        "status": lambda ctx: ctx.set_status({"a": {1}}),
        "refused": lambda ctx: ctx.patch(secret(ctx), {"metadata": {"labels": {"a": "?"}}}),
        "secret-merge": lambda ctx: ctx.patch(secret(ctx), {"immutable": "no"}),
        "secret-steps": lambda ctx: ctx.patch(
            secret(ctx), [{"op": "add", "path": "/type", "value": 1}]
        ),
        "secret-apply": lambda ctx: ctx.apply(secret(ctx) | {"data": [secret(ctx)]}, owned=False),
        "secret-kind": lambda ctx: ctx.get(secret(ctx), "s"),
        "secret-returned": secret,
    }

    @app.reconcile("widgets", reads=["secrets"])
    def widgets(obj, ctx):
        return CASES[obj["metadata"]["name"]](ctx)

    def lazy(obj, ctx):
        return map(lambda name: obj["data"][name], ["key"])

    def yielding(obj, ctx):
        yield "yielded"

    @app.aggregate([Watch("cm", labels="mapped", to=to) for to in (lazy, yielding)])
    def mapped(key, ctx):
        record(key=key)
"""
SECRET = "correct-horse-battery"


def test_the_log_names_the_run_and_shows_only_the_users_code(lab, kube, control_plane):
    metadata = {"name": "s"}
    kube.create(
        {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"a": SECRET}}
    )
    operator = lab.run(LOGGING, "--log-format", "json", "--log-level", "debug")
    cases = re.findall(r'^ {8}"([a-z-]+)": ', LOGGING, re.MULTILINE)
    for name in cases:
        kube.create(widget(name))

    def lines(**fields):
        parsed = map(json.loads, operator.log.split("\n")[:-1])
        return [line for line in parsed if fields.items() <= line.items()]

    def first(name, **fields):
        run = {"controller": "widgets", "key": f"{kube.namespace}/{name}", "attempt": 1}
        return eventually(lambda: lines(**run, **fields))[0]

    assert first("log", logger="widgets")["msg"] == f"from {kube.namespace}/log"
    assert first("log", logger="root")["msg"] == "plain\nline"
    assert lab.wait_for_records(read=["a"], timeout=60)

    failures = {name: first(name, level="error") for name in set(cases) - {"log", "client"}}
    assert "in helper" in failures["raises"]["traceback"]
    assert "SystemExit" in failures["exits"]["msg"]
    for name in ("raises", "group"):
        files = re.findall(r'File ".*/(.*)"', failures[name]["traceback"])
        assert set(files) == {"operator_under_test.py"}
    for name, words in {
        "returns": "returned dict, but may return only None or Requeue",
        "status": r"status\.a is a set.*operator_under_test.py, line \d+",
        "refused": r"metadata\.labels.*operator_under_test.py, line \d+",
    }.items():
        assert re.search(words, failures[name]["msg"])
        assert "traceback" not in failures[name]

    kube.create(config_map("bad", labels={"mapped": "yes"}))
    operator.wait_for_log("KeyError: 'data'")
    kube.create(config_map("good", {"key": "lazy"}, labels={"mapped": "yes"}))
    for key in ("lazy", "yielded"):
        lab.wait_for_records(key=key)

    assert operator.stop() == 0
    for hidden in (SECRET, base64.b64encode(SECRET.encode()).decode(), control_plane.token):
        assert hidden not in operator.log
