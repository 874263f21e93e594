"""`reconciler explain` gives the true reason, and `trigger` runs what can run."""

import re
import signal

from support.objects import widget

from cluster.operations.oncall import SOURCE
from reconciler.control.client import call
from reconciler.core.scheduling.placement import worker_of
from reconciler.testing import eventually


def test_a_failing_key_shows_its_error_backoff_and_what_woke_it(observe, lab, kube):
    observed, key = observe("--workers", 2), f"{kube.namespace}/a"
    kube.create(widget("a", {"fail": "disk [bold]full\x1b[2J"}))
    lab.wait_for_records(1, attempt=8)
    text = observed.explain_when("backing off", key)
    assert re.search(r"failed \d+ times in a row. The next attempt is at \d\d:\d\d:\d\d", text)
    assert r"RuntimeError: disk [bold]full\x1b[2J" in text
    assert f"widgets.example.com {key} being added" in text
    assert f"{worker_of(key, 2)} (process {lab.records()[0]['pid']})" in text

    kube.patch("widgets", "a", {"spec": {"fail": None, "permanent": "no such size"}})
    assert "no such size" in observed.explain_when("failed", key)
    kube.patch("widgets", "a", {"spec": {"permanent": None, "requeue": 3600}})
    assert "its handler asked" in observed.explain_when("delayed", key)
    kube.create(widget("b", {}))
    lab.wait_for_records(1, name="b")
    text = observed.explain_when("idle", f"{kube.namespace}/b")
    assert "Only updates of generation count" in text
    assert "succeeded" in text


def test_a_waiting_key_names_the_limit_that_holds_it(observe, lab, kube):
    kube.create(widget("first", {"gate": "gate"}))
    limited = observe("--concurrency", "widgets=1")
    lab.gate().wait_for_arrivals()
    kube.create(widget("second", {}))
    kube.create(widget("third", {}))
    text = limited.explain_when("waiting", f"{kube.namespace}/third")
    assert "behind 1 key: widgets is at its concurrency limit of 1." in text
    kube.patch("widgets", "first", {"spec": {"size": 2}})
    first = f"{kube.namespace}/first"
    eventually(lambda: "one more run follows" in limited.explain_when("running", first))
    limited.operator.kill()

    crowded = observe("--threads", 1, "--shutdown-timeout", "10m")
    lab.gate().wait_for_arrivals(2)
    text = crowded.explain_when("waiting", f"{kube.namespace}/third")
    assert "every slot of worker 0 is busy" in text
    assert "It is waiting." in crowded.output("trigger", "widgets", f"{kube.namespace}/third")

    crowded.operator.send_signal(signal.SIGTERM)
    crowded.operator.wait_for_log("Stopping")
    assert "operator is stopping, so" in crowded.explain_when("waiting", f"{kube.namespace}/third")
    assert "is stopping" in crowded.command("trigger", "widgets").stderr
    [worker] = crowded.status()["workers"]
    assert (worker["state"], worker["pid"]) == ("stopping", lab.records()[-1]["pid"])


def test_a_forbidden_namespace_is_the_reason_but_fails_no_probe(observe, service_account, kube):
    account = service_account()
    account.grant("widgets.example.com", ["list", "watch"])
    observed = observe("-n", f"{kube.namespace},default", kubeconfig=account.kubeconfig)

    text = observed.explain_when("not synced", "default/a")
    assert "Cannot watch widgets.example.com in default" in text
    assert "403" in text or "orbidden" in text
    assert "Namespace shop is not watched" in observed.explain_when("out of scope", "shop/a")
    assert "no such Widget" in observed.explain_when("not found", f"{kube.namespace}/a")
    assert observed.get("/healthz") == observed.get("/readyz") == (200, "ok")
    assert (
        "[!]watches degraded: widgets.example.com in default" in observed.get("/readyz?verbose")[1]
    )
    states = {watch["namespace"]: watch["state"] for watch in observed.status()["watches"]}
    assert states["default"] == "failing"
    assert "Cannot watch" in observed.command("trigger", "widgets", "default/a").stderr
    assert "0 keys of widgets.\nCannot watch" in observed.output("trigger", "widgets")


def test_trigger_runs_one_key_or_all_and_refuses_what_cannot_run(observe, lab, kube):
    source = (
        SOURCE.replace('on="generation"', 'labels="!ignored"')
        + """
    @app.aggregate(watches=["widgets"])
    def summary(key, ctx):
        record(name=key)

    @app.events("widgets")
    def audit(event, ctx): ...
    """
    )
    for name in "ab":
        kube.create(widget(name, {}))
    observed, key = observe(source=source), f"{kube.namespace}/a"
    lab.wait_for_records(3)

    assert observed.output("trigger", "widgets", key) == f"Triggered {key} of widgets.\n"
    lab.wait_for_records(2, name="a")
    assert "reconciler trigger" in observed.explain_when("idle", key)
    assert observed.output("trigger", "widgets") == "Triggered 2 keys of widgets.\n"
    observed.output("trigger", "summary")
    expected = ["a", "a", "a", "all", "all", "b", "b"]
    eventually(lambda: sorted(record["name"] for record in lab.records()) == expected)

    for arguments, message in {
        ("explain", "widget", key): "There are: widgets, summary, audit.",
        ("explain", "widgets", "a"): "Its keys are namespace/name.",
        ("trigger", "widgets", f"{key}x"): "does not exist, or does not match !ignored.",
        ("trigger", "audit"): "audit handles events",
        ("trigger", "summary", ""): "The key is empty.",
    }.items():
        result = observed.command(*arguments)
        assert (result.returncode, result.stderr.count("\n")) == (1, 1)
        assert message in result.stderr


def test_resyncs_events_finalizers_mappings_and_debounce_get_their_own_reasons(observe, lab, kube):
    source = """
        from reconciler import Permanent, Watch

        def broken(*arguments):
            raise RuntimeError("broken")

        def refuse(obj, ctx):
            raise Permanent("still in use")

        app.reconcile("widgets", name="resynced", resync=0.2)(broken)
        app.events("widgets", name="audit")(broken)

        @app.reconcile("widgets", labels="!ignored", finalize=refuse)
        def cleaned(obj, ctx):
            record(name="cleaned")

        @app.reconcile("widgets", debounce=3600, watches=[Watch("widgets", to=broken)])
        def patient(obj, ctx):
            record(name="patient")
    """
    kube.create(widget("a", {}))
    observed, key = observe(source=source), f"{kube.namespace}/a"
    lab.wait_for_records(1, name="cleaned")
    lab.wait_for_records(1, name="patient")
    observed.operator.wait_for_log(r"controller=resynced \S+ attempt=8")
    assert "in a row" in observed.explain_when("backing off", key, "resynced")
    assert "Its later events wait." in observed.explain_when("backing off", key, "audit")

    kube.patch("widgets", "a", {"metadata": {"labels": {"ignored": "yes"}}})
    eventually(lambda: "no longer matches" in observed.explain_when("out of scope", key, "cleaned"))
    eventually(lambda: observed.total("reconciler_failing_keys", controller="patient") == 1)
    text = observed.explain_when("delayed", key, "patient")
    assert "being modified" in text
    assert "The to= function fails" in text
    observed.output("trigger", "patient", key)
    lab.wait_for_records(2, name="patient")

    kube.delete("widgets", "a")
    assert "waits for test/finalizer" in observed.explain_when("failed", key, "cleaned")
    failing = {one["controller"]: one for one in call(observed.control, "activity")["failing"]}
    assert failing["cleaned"]["note"] == "Permanent: still in use"
    assert failing["patient"]["key"] == f"(to= of widgets {key})"
    observed.output("trigger", "cleaned", key)
    kube.patch("widgets", "a", {"metadata": {"finalizers": None}})
