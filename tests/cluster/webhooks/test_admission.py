"""Hooks on the real API server: what they decide, and what a failing one costs."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from support.objects import config_map, widget
from support.processes import is_gone, worker_pids
from support.webhooks import port_of, probe

from reconciler import ApiError
from reconciler.testing import eventually

HOOKS = """
    import ctypes, os
    from probe import gate, record
    from reconciler import Deny, Operator, Resource, Struct, custom_resource

    class Spec(Struct):
        do: str = ""
        size: int = 1

    @custom_resource(group="example.com", version="v1", crd=False)
    class Widget(Resource):
        spec: Spec

    app = Operator("hooked")

    def hold_the_gil():
        ctypes.PyDLL(None).sleep(1000)

    @app.mutate(Widget, reads=["configmaps"])
    async def mark(review, ctx):
        found = await ctx.get("configmaps", "mark")
        review.object.metadata.labels["mark"] = found["data"]["text"] if found else "first"

    @app.validate(Widget, operations=["CREATE", "UPDATE", "DELETE"], timeout=3)
    def check(review, ctx):
        do = review.object.spec.do
        record(do=do, user=review.user.name, operation=review.operation, old=bool(review.old))
        if review.object.metadata.deletion_timestamp:
            raise Deny("It is being deleted")
        match do:
            case "deny":
                raise Deny("The password is hunter" + "2")
            case "write":
                ctx.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}})
            case "return":
                return False
            case "crash":
                os._exit(3)
            case "freeze":
                hold_the_gil()
            case "wait":
                gate()

    @app.reconcile("widgets", labels="run", finalize=lambda obj, ctx: None)
    def widgets(obj, ctx):
        record(ran=obj["metadata"]["name"])
        if obj["metadata"]["labels"]["run"] == "stuck":
            hold_the_gil()
"""
ENDPOINTS = ["--metrics-bind-address=127.0.0.1:0", "--health-probe-bind-address=127.0.0.1:0"]


@pytest.fixture
def start(lab, kube):
    def start(*flags, **options):
        operator = lab.run(HOOKS, lab.control, *flags, **options)
        port_of(operator)
        return operator

    return start


def refusal(kube, do):
    with pytest.raises(ApiError) as refused:
        path = f"/apis/example.com/v1/namespaces/{kube.namespace}/widgets"
        kube.request("POST", path, widget("refused", {"do": do}), retry=False)
    return refused.value


def test_hooks_change_admit_and_refuse_under_the_generated_rbac(start, lab, kube):
    operator = start(*ENDPOINTS, rbac=True)
    made = kube.create(widget("a", {"unknown": 1}, labels={"run": "yes"}))
    assert (made["metadata"]["labels"]["mark"], made["spec"]) == ("first", {"unknown": 1})
    kube.create(config_map("mark", {"text": "second"}))
    eventually(lambda: kube.patch("widgets", "a", {})["metadata"]["labels"]["mark"] == "second")
    assert lab.records(operation="CREATE", old=False) and lab.records(operation="UPDATE", old=True)

    denied = refusal(kube, "deny")
    assert denied.status == 403 and '"check.hooked.hook" denied' in denied.message
    assert "hunter2" in denied.message and "hunter2" not in operator.log
    assert "spec.do" in refusal(kube, 7).message
    for do, line in (("write", "A hook can only read"), ("return", "Raise Deny to refuse")):
        assert "failed calling webhook" in refusal(kube, do).message
        operator.wait_for_log(line)

    lab.wait_for_records(ran="a")
    kube.delete("widgets", "a")
    eventually(lambda: not kube.list("widgets"))  # The hook refuses every other write of it.

    [_, check] = json.loads(lab.command("status", "--json"))["hooks"]
    assert (check["path"], check["denied"], check["errors"]) == ("/validate/check", 1, 2)
    for shown in map(lab.command, ("status", "top")):
        assert "review-0" in shown and "HOOK" in shown
    metrics = probe(operator, "/metrics")[1]
    assert 'webhook_requests_total{code="500",webhook="/validate/check"} 2' in metrics
    assert probe(operator, "/readyz/webhooks") == (200, "ok")

    assert operator.stop() == 0
    assert "labels" not in kube.create(widget("b", {"do": "deny"}))["metadata"]


@pytest.mark.parametrize("do", ["crash", "freeze"])
def test_a_hook_that_crashes_or_hangs_fails_its_own_review_alone(start, lab, kube, do):
    operator, gate = start(), lab.gate()
    with ThreadPoolExecutor() as threads:
        if do == "crash":
            neighbour = threads.submit(kube.create, widget("neighbour", {"do": "wait"}))
            gate.wait_for_arrivals()
        assert "failed calling webhook" in refusal(kube, do).message
        gate.open()
        assert kube.create(widget("next"))["metadata"]["labels"] == {"mark": "first"}
        assert do != "crash" or neighbour.result()
    operator.wait_for_log("review-0 .*in the hook at /validate/check")
    eventually(lambda: len(worker_pids(operator)) == 2)
    assert len(lab.records(do=do)) == 1


def test_reviews_are_answered_beside_stuck_workers_and_through_a_resize(start, lab, kube):
    start("--threads=2", "--shutdown-timeout=1s")
    assert "2" in lab.command("scale", "2")
    for number in range(8):
        kube.create(widget(f"w{number}", labels={"run": "stuck"}))

    def busy():
        return [one["busy"] for one in json.loads(lab.command("status", "--json"))["workers"]]

    eventually(lambda: all(busy()[:2]))
    assert kube.create(widget("a"))["metadata"]["labels"] == {"mark": "first"}


def test_no_review_fails_during_a_reload_which_brings_the_new_hook(start, lab, kube):
    start()
    kube.create(widget("a"))
    lab.write(HOOKS.replace('"first"', '"new"'))
    marks = []
    with ThreadPoolExecutor() as thread:
        reload = thread.submit(lab.command, "reload")
        while not reload.done():
            marks.append(kube.patch("widgets", "a", {})["metadata"]["labels"]["mark"])
    assert marks[0] == "first"
    assert kube.patch("widgets", "a", {})["metadata"]["labels"]["mark"] == "new"


def test_a_lost_lease_kills_the_workers_and_spares_the_hooks(fleet, kube, proxy):
    source = HOOKS.replace('"hooked"', '"test"')
    leader = fleet.leader("a", source=source, kubeconfig=proxy.kubeconfig, duration=4, deadline=2)
    port_of(leader)
    before = set(worker_pids(leader))
    leader.send_signal(signal.SIGSTOP)  # So that only the watchdog can act.
    eventually(lambda: sum(map(is_gone, before)) == 1)
    proxy.on(None, "leases").answer(500)
    leader.send_signal(signal.SIGCONT)
    leader.wait_for_log("this replica stands by")
    assert kube.create(widget("a"))["metadata"]["labels"] == {"mark": "first"}
    assert sum(map(is_gone, before)) == 1


def test_an_operator_without_hooks_has_no_process_port_or_import_for_them(lab):
    source = """
        import sys

        app.aggregate(name="a")(lambda key, ctx: record(modules=list(sys.modules)))
    """
    operator = lab.run(source)
    [run] = lab.wait_for_records()
    assert not [name for name in run["modules"] if "hooks" in name or "review" in name]
    dispatcher = psutil.Process(operator.pid)
    assert len(worker_pids(operator)) == 1
    assert not [one for one in dispatcher.net_connections("tcp") if one.status == "LISTEN"]
    assert not [one for one in dispatcher.memory_maps() if "cryptography" in one.path]


def test_a_hook_for_a_missing_kind_holds_up_no_other_and_is_not_called_ready(lab, kube):
    missing = 'app.validate("absents.example.com", name="absent")(lambda review, ctx: None)'
    operator = lab.run(f"{HOOKS}\n    {missing}")
    operator.wait_for_log("The hook absent is not registered")
    kube.create(widget("a"))
    eventually(lambda: kube.patch("widgets", "a", {}) and lab.records(operation="UPDATE"))
    assert "Webhooks are ready" not in operator.log
