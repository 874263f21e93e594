"""Kubernetes Events, as someone with kubectl sees them."""

import re

from support.objects import region, widget

from reconciler.testing import eventually

SOURCE = """
    from reconciler import Conflict

    def handle(obj, ctx):
        record(name=obj["metadata"]["name"], attempt=ctx.attempt)
        spec = obj["spec"]
        for _ in range(spec.get("repeat", 0)):
            ctx.event("Scaled", "Now at three.")
        for number in range(spec.get("flood", 0)):
            ctx.event("Flood", str(number))
        if ctx.attempt <= spec.get("conflicts", 0):
            raise Conflict(409, "Conflict", "the object has been modified")
        if ctx.attempt <= spec.get("failures", 0):
            raise RuntimeError("out of paint")

    for kind in ("widgets", "regions"):
        app.reconcile(kind, name=kind, labels="events-test")(handle)
"""
LABELS = {"events-test": "yes"}


def events_about(kube, name):
    return kube.list("events", fields=f"involvedObject.name={name}")


def test_events_tell_what_happened_without_noise(lab, kube, kubectl):
    operator = lab.run(SOURCE)
    kube.create(widget("racing", {"conflicts": 3}, labels=LABELS))
    lab.wait_for_records(name="racing", attempt=4)
    kube.create(widget("flood", {"flood": 100}, labels=LABELS))
    lab.wait_for_records(name="flood")
    kube.create(widget("a", {"repeat": 3, "failures": 4}, labels=LABELS))
    kube.create(region(kube.namespace, {"repeat": 1}, labels=LABELS))

    def counts():
        return {one["reason"]: one["series"]["count"] for one in events_about(kube, "a")}

    eventually(lambda: counts() == {"Scaled": 15, "ReconcileFailed": 4})
    assert len(events_about(kube, "a")) == 2
    text = kubectl("describe", "widget", "a")
    assert re.search(r"Normal +Scaled .*x15.* test +Now at three\.", text)
    assert re.search(r"Warning +ReconcileFailed .*RuntimeError. The operator's log", text)
    eventually(lambda: "Now at three." in kubectl("describe", "region", kube.namespace))
    kube.delete("regions", kube.namespace)
    assert len(events_about(kube, "flood")) == 25
    assert not events_about(kube, "racing")
    assert "racing" not in operator.log
    assert operator.log.count("Traceback") == 1


FINALIZING = """
    @app.reconcile("widgets", finalize=lambda obj, ctx: None)
    def widgets(obj, ctx):
        ctx.set_status({"seen": True})
"""


def test_a_403_names_verb_and_resource_even_before_the_handler_runs(lab, kube, service_account):
    account = service_account()
    account.grant("widgets.example.com", ["get", "list", "watch"])
    account.grant("events.events.k8s.io", ["create", "patch"])
    operator = lab.run(FINALIZING, kubeconfig=account.kubeconfig)
    kube.create(widget("a"))

    def warned(text):
        found = events_about(kube, "a")
        return any(text in one["message"] and one["type"] == "Warning" for one in found)

    eventually(lambda: warned('Grant "patch" on "widgets.example.com" '))
    account.grant("widgets.example.com", ["patch"])
    kube.patch("widgets", "a", {"spec": {"wake": 1}})
    eventually(lambda: warned('Grant "patch" on "widgets.example.com/status"'))
    assert '"patch" on "widgets.example.com/status"' in operator.log
    assert "Traceback" not in operator.log
