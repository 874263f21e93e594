"""The metrics page, as prometheus-client's parser reads it."""

import os
import re
import signal

from support.objects import widget
from support.paths import ROOT
from support.processes import worker_pids

from reconciler.testing import eventually

DOCS = ROOT / "docs" / "reference" / "metrics.md"

COUNTING = """
    from prometheus_client import Counter, Gauge, Histogram

    SEEN = Counter("widgets_seen", "Runs.", ["colour"])
    SIZES = Histogram("widget_size", "Sizes.", buckets=[1, 10])
    Gauge("workers_alive", "Workers.", multiprocess_mode="livesum").set(1)
    Gauge("workqueue_depth", "A name that is taken.").set(99)

    @app.reconcile("widgets")
    def widgets(obj, ctx):
        SEEN.labels("red").inc()
        SIZES.observe(5)
"""


def test_runs_of_all_workers_are_summed_under_controller_runtimes_names(observe, kube):
    for number in range(25):
        kube.create(widget(f"private-name-{number}", {}))
    observed = observe("--workers", 2, "--threads", 3)
    eventually(lambda: observed.total("controller_runtime_reconcile_total") == 25)

    total = observed.total
    assert total("controller_runtime_reconcile_total", controller="widgets", result="success") == 25
    assert total("controller_runtime_reconcile_time_seconds_bucket", le="+Inf") == 25
    assert total("controller_runtime_max_concurrent_reconciles") == 6
    assert total("workqueue_adds_total", name="widgets") == 25
    assert total("workqueue_queue_duration_seconds_count") == 25
    assert total("workqueue_depth") == 0
    runs = [total("reconciler_worker_runs_total", worker=name) for name in "01"]
    assert sum(runs) == 25
    assert min(runs) > 0
    assert total("reconciler_worker_resident_memory_bytes", worker="1") > 2**20
    assert total("reconciler_worker_cpu_seconds_total", worker="1") > 0
    assert total("reconciler_watch_cached_objects", resource="widgets.example.com") == 25
    assert total("rest_client_requests_total", code="200", method="GET") >= 1
    assert "private-name" not in observed.get("/metrics")[1]


def test_each_way_that_a_run_ends_is_counted(observe, kube):
    observed = observe("--threads", 1, "--workers", 2)
    kube.create(widget("a", {"permanent": "no"}))
    kube.create(widget("b", {"requeue": 3600}))
    eventually(lambda: observed.total("controller_runtime_reconcile_total") == 2)
    kube.create(widget("c", {"exit": True}))
    kube.patch("widgets", "a", {"metadata": {"labels": {"x": "y"}}})
    eventually(lambda: observed.total("controller_runtime_reconcile_total") == 4)

    results = {
        sample.labels["result"]: sample.value
        for sample in observed.samples()
        if sample.name == "controller_runtime_reconcile_total"
    }
    assert results == {"success": 1, "error": 2, "requeue": 0, "requeue_after": 1, "waiting": 0}
    assert observed.total("controller_runtime_terminal_reconcile_errors_total") == 1
    assert observed.total("controller_runtime_reconcile_panics_total") == 1
    assert observed.total("workqueue_retries_total") == 1
    assert observed.total("reconciler_worker_restarts_total") == 1
    eventually(lambda: observed.total("reconciler_triggers_filtered_total") == 1)


def test_saturation_shows_while_it_lasts_and_every_key_runs(observe, lab, kube):
    observed = observe("--threads", 2)
    for name in "abcde":
        kube.create(widget(name, {"gate": "gate"}))
    eventually(lambda: observed.total("reconciler_worker_queue_depth") == 3)
    kube.patch("widgets", "e", {"spec": {"size": 2}})
    eventually(lambda: observed.total("reconciler_triggers_merged_total") == 1)
    assert observed.total("reconciler_worker_busy_slots") == 2
    assert observed.total("controller_runtime_active_workers") == 2
    assert observed.total("workqueue_depth", priority="0") == 3
    assert observed.total("workqueue_longest_running_processor_seconds") > 0
    assert observed.get("/readyz") == (200, "ok")

    lab.gate().open()
    eventually(lambda: observed.total("controller_runtime_reconcile_total") == 5)
    assert observed.total("reconciler_worker_busy_slots") == 0


def test_handlers_own_metrics_are_summed_and_outlive_their_worker(observe, kube):
    for number in range(12):
        kube.create(widget(f"w{number}", {}))
    observed = observe("--workers", 2, source=COUNTING)
    eventually(lambda: observed.total("controller_runtime_reconcile_total") == 12)
    assert observed.total("widgets_seen_total", colour="red") == 12

    for restarts in (1, 2):
        os.kill(observed.status()["workers"][0]["pid"], signal.SIGKILL)
        eventually(lambda n=restarts: observed.total("reconciler_worker_restarts_total") == n)
        eventually(lambda: observed.total("reconciler_worker_slots") == 32)
        kube.patch("widgets", "w0", {"spec": {"size": restarts}})
        eventually(lambda n=restarts: observed.total("widgets_seen_total") == 12 + n)

    eventually(lambda: observed.total("widget_size_bucket", le="10.0") == 14)
    assert observed.total("workers_alive") == len(worker_pids(observed.operator)) == 2
    assert observed.total("workqueue_depth") == 0
    observed.operator.wait_for_log("workqueue_depth is left out")


def test_every_metric_is_documented_and_a_standby_is_ready(observe, kube):
    source = """
        @app.events("widgets", fields="metadata.name=private-name")
        def audit(event, ctx): ...

        @app.validate("gadgets")
        def check(review, ctx): ...
    """
    flags = ["--leader-elect", "--leader-elect-resource-namespace", kube.namespace]
    leader = observe(*flags, source=source)
    leader.operator.wait_for_log("Acquired Lease")
    standby = observe(*flags, source=source)
    standby.operator.wait_for_log("Standing by")

    assert leader.total("leader_election_master_status", name="test") == 1
    assert standby.total("leader_election_master_status", name="test") == 0
    assert (leader.total("reconciler_shards_held"), standby.total("reconciler_shards_held")) == (
        1,
        0,
    )
    assert standby.get("/readyz") == (200, "ok")
    assert "standby" in standby.output("status")
    holder = leader.status()["replica"]
    text = standby.explain_when("on another replica", f"{kube.namespace}/a", "audit")
    assert holder in text
    assert "Worker" not in text  # It would be one of the wrong replica.
    assert leader.total("reconciler_shards", operator="test") == 1

    page = leader.get("/metrics")[1]
    assert "private-name" not in page
    served = set(re.findall(r"^# TYPE (?!process_)(\S+)", page, re.MULTILINE))
    prefixes = "controller_runtime|workqueue|rest_client|leader_election|reconciler"
    served |= {"reconciler_field_fight", "reconciler_member_reachable"}  # It has no such series.
    assert served == set(re.findall(rf"`((?:{prefixes})_\w+)`", DOCS.read_text()))
