"""The runtime's metrics. Those that controller-runtime has too keep its names and labels."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from itertools import accumulate, chain, islice
from typing import get_args
from urllib.parse import urlsplit

from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)

from reconciler.control.reports import ControllerStatus, Status, WatchState, WatchStatus
from reconciler.core.reporting.snapshots import ControllerSnapshot
from reconciler.core.scheduling.stats import BUCKETS, Histogram
from reconciler.dispatcher import clock
from reconciler.dispatcher.dispatcher import Dispatcher
from reconciler.dispatcher.observe.status import status

_BOUNDS = [*(f"{bound:g}" for bound in BUCKETS), "+Inf"]  # Spelled as Go spells them.
_LOW_PRIORITY = "-100"
MOST_NAMED_FIGHTS = 10  # For each controller, since each is a series of its own.

_Family = CounterMetricFamily | GaugeMetricFamily | HistogramMetricFamily


class _Families:
    def __init__(self) -> None:
        self.families: dict[str, _Family] = {}

    def add(
        self, name: str, labels: Mapping[str, str], value: float | Histogram, text: str
    ) -> None:
        """A name that ends in _total is a counter."""
        if name not in self.families:
            kind: type[_Family] = GaugeMetricFamily
            if isinstance(value, Histogram):
                kind = HistogramMetricFamily
            elif name.endswith("_total"):
                kind = CounterMetricFamily
            self.families[name] = kind(name, text, labels=list(labels))
        family, values = self.families[name], list(labels.values())
        if isinstance(family, HistogramMetricFamily):
            assert isinstance(value, Histogram)
            buckets = list(zip(_BOUNDS, accumulate(value.counts), strict=True))
            family.add_metric(values, buckets, value.total)
        else:
            assert not isinstance(value, Histogram)
            family.add_metric(values, value)


_Row = tuple[str, float | Histogram, str]  # A name, its value and its help.
_Series = tuple[Mapping[str, str], Iterable[_Row]]


def collect(dispatcher: Dispatcher, dropped_logs: int) -> Iterator[Metric]:
    """Takes a snapshot at once. The rest is done as the result is read, which any thread may do."""
    controllers = dispatcher.engine.controllers()
    report = status(dispatcher, controllers)
    series = [*_process(report, dropped_logs, deepcopy(dispatcher.lateness.histogram))]
    series += [*_workers(report), *_requests(report.server or "", dispatcher.inbox.requests)]
    series += _webhooks(dispatcher)
    for member in (one for one in report.members if one.state != "elsewhere"):
        row = ("reconciler_member_reachable", member.state == "reachable", "1 while it answers.")
        series.append(({"cluster": member.name}, [row]))
    for controller, shown in zip(controllers, report.controllers, strict=True):
        series += [*_controller(controller, shown), *_queue(controller), *_fights(controller)]
    return _as_families(chain(series, _watches(report.watches)))


def _as_families(series: Iterable[_Series]) -> Iterator[Metric]:
    page = _Families()
    for labels, rows in series:
        for name, value, text in rows:
            page.add(name, labels, value, text)
    yield from page.families.values()


def _controller(controller: ControllerSnapshot, shown: ControllerStatus) -> Iterator[_Series]:
    stats, errors, labels = controller.stats, shown.errors, {"controller": controller.name}
    outcomes = stats.outcomes
    results = {
        "success": outcomes["success"],
        "error": errors,
        "requeue": outcomes["requeue"] - stats.delayed_requeues,
        "requeue_after": stats.delayed_requeues,
        "waiting": outcomes["waiting"] + outcomes["paused"],
    }
    for result, runs in results.items():
        yield labels | {"result": result}, [("controller_runtime_reconcile_total", runs, "Runs.")]
    rows: list[_Row] = [
        ("reconcile_errors_total", errors, "Runs that failed."),
        ("terminal_reconcile_errors_total", outcomes["permanent"], "Runs that raised Permanent."),
        ("reconcile_panics_total", outcomes["crash"], "Runs that ended their process."),
        ("reconcile_timeouts_total", outcomes["timeout"], "Runs that timed out."),
        ("reconcile_time_seconds", stats.worked, "From a run's dispatch to its end."),
        ("max_concurrent_reconciles", shown.limit, "The most runs at once."),
        ("active_workers", shown.running, "Runs in progress."),
    ]
    yield labels, _prefixed("controller_runtime_", rows)
    longest_wait = clock.now() - controller.oldest_wait.since if controller.oldest_wait else 0
    rows = [
        ("failing_keys", shown.failing, "Keys whose last run failed."),
        ("waiting_keys", controller.waits, "Keys whose last run raised Waiting."),
        ("longest_wait_seconds", longest_wait, "The age of the oldest of those waits."),
        ("paused_keys", controller.paused, "Keys whose objects are paused."),
        ("fighting_keys", len(controller.fights), "Keys whose writes someone keeps undoing."),
        ("triggers_merged_total", stats.merged, "Triggers for a key that was due anyway."),
        ("triggers_filtered_total", stats.filtered, "Updates that on= did not count."),
        ("triggers_echoed_total", stats.echoes, "A key's own writes, which did not wake it."),
    ]
    if controller.backlog:
        size, collapsed = controller.backlog
        rows += [
            ("event_backlog_bytes", size, "Events that wait for the handler."),
            ("events_collapsed_total", collapsed, "Events folded into a net change."),
        ]
    yield labels, _prefixed("reconciler_", rows)


def _fights(controller: ControllerSnapshot) -> Iterator[_Series]:
    fights = Counter((it.resource.name, it.key, it.field, it.manager) for it in controller.fights)
    for about, keys in islice(fights.items(), MOST_NAMED_FIGHTS):
        labels = dict(zip(("resource", "object", "field", "manager"), about, strict=True))
        row = ("reconciler_field_fight", keys, "Keys whose write of this field is being undone.")
        yield {"controller": controller.name} | labels, [row]


def _queue(controller: ControllerSnapshot) -> Iterator[_Series]:
    stats, now = controller.stats, clock.now()
    labels = {"name": controller.name, "controller": controller.name}
    depths = {"0": controller.waiting_high, _LOW_PRIORITY: controller.waiting_low}
    for priority, depth in depths.items():
        yield labels | {"priority": priority}, [("workqueue_depth", depth, "Keys that are due.")]
    # Alerts take an old run for a stuck one.
    ages = [] if controller.lasts else [now - started for started in controller.run_starts]
    rows: list[_Row] = [
        ("adds_total", stats.adds, "Triggers that asked for a new run."),
        ("retries_total", stats.retries, "Retries after a failure."),
        ("queue_duration_seconds", stats.waited, "From when a key is due to its dispatch."),
        ("work_duration_seconds", stats.worked, "From a run's dispatch to its end."),
        ("unfinished_work_seconds", sum(ages), "The summed age of the runs in progress."),
        ("longest_running_processor_seconds", max(ages, default=0), "The oldest run's age."),
    ]
    yield labels, _prefixed("workqueue_", rows)


def _webhooks(dispatcher: Dispatcher) -> Iterator[_Series]:
    if (webhooks := dispatcher.webhooks) is None:
        return
    for path, stats in deepcopy(webhooks.stats).items():
        labels = {"webhook": path}
        for code in sorted({200, 500, *stats.statuses}):
            name = "controller_runtime_webhook_requests_total"
            yield labels | {"code": str(code)}, [(name, stats.statuses[code], "Reviews.")]
        rows: list[_Row] = [
            ("latency_seconds", stats.took, "From a review's arrival to its answer."),
            ("requests_in_flight", stats.running, "Reviews that wait or run."),
            ("panics_total", stats.outcomes["crashed"], "Reviews that ended their process."),
        ]
        yield labels, _prefixed("controller_runtime_webhook_", rows)
        yield labels, [("reconciler_webhook_denials_total", stats.outcomes["denied"], "Denials.")]
    name = "reconciler_webhook_certificate_expiry_timestamp_seconds"
    yield {}, [(name, webhooks.registrar.expires_at, "When the served certificate expires.")]


def _workers(report: Status) -> Iterator[_Series]:
    for worker in report.workers:
        rows: list[_Row] = [
            ("queue_depth", worker.waiting, "Keys that are due on this worker."),
            ("busy_slots", worker.busy, "Runs in progress."),
            ("slots", worker.slots, "The most runs at once. 0 while it has no process."),
            ("runs_total", worker.runs, "Runs that its process has finished."),
            ("cpu_seconds_total", worker.cpu_seconds, "CPU time of its process."),
            ("resident_memory_bytes", worker.memory_bytes, "Resident memory of its process."),
            ("restarts_total", worker.restarts, "Processes that died, hung or grew too big."),
        ]
        yield {"worker": worker.name}, _prefixed("reconciler_worker_", rows)


def _watches(watches: Sequence[WatchStatus]) -> Iterator[_Series]:
    # A selector may hold an object's name, so watches that differ only in it share their series.
    places: dict[tuple[str, str], list[WatchStatus]] = defaultdict(list)
    for watch in watches:
        places[watch.resource, watch.namespace].append(watch)
    for (resource, namespace), group in places.items():
        # Prometheus sets `namespace` itself, to the pod's.
        labels = {"resource": resource, "watched_namespace": namespace}
        for state in get_args(WatchState):
            number = sum(watch.state == state for watch in group)
            yield labels | {"state": state}, [("reconciler_watches", number, "Watches by state.")]
        rows: list[_Row] = [
            ("age_seconds", max(one.age_seconds for one in group), "Since the server last spoke."),
            ("relists_total", sum(one.relists for one in group), "Lists after the first."),
            ("cached_objects", sum(one.objects for one in group), "Objects in the cache."),
        ]
        yield labels, _prefixed("reconciler_watch_", rows)


def _requests(server: str, counts: Mapping[tuple[str, int], int]) -> Iterator[_Series]:
    host = urlsplit(server).netloc.rpartition("@")[2]
    for (method, code), number in counts.items():
        labels = {"code": str(code or "<error>"), "method": method, "host": host}
        yield labels, [("rest_client_requests_total", number, "Requests to the API server.")]


def _process(report: Status, dropped_logs: int, lateness: Histogram) -> Iterator[_Series]:
    # Scraped by annotation, all operators share one `job`, so sums over replicas need this label.
    named = {"operator": report.operator or ""}
    build = ("reconciler_build_info", 1, "The operator's name and the runtime's version.")
    yield named | {"version": report.version}, [build]
    rows: list[_Row] = [
        ("ready", report.ready, "1 while /readyz passes."),
        ("log_lines_dropped_total", dropped_logs, "Lines lost in a flood, or to an unread log."),
        ("loop_lateness_seconds", lateness, "How late the dispatcher's loop woke from a sleep."),
    ]
    yield {}, _prefixed("reconciler_", rows)
    if report.leases:
        held = sum(lease.state is not None for lease in report.leases)
        rows = [
            ("shards", len(report.leases), "Replica shards in all. 1 with leader election."),
            ("shards_held", held, "Replica shards whose Lease this replica holds."),
        ]
        yield named, _prefixed("reconciler_", rows)
    for lease in report.leases:
        row = ("leader_election_master_status", bool(lease.state), "1 while it holds this Lease.")
        yield {"name": lease.name}, [row]


def _prefixed(prefix: str, rows: Iterable[_Row]) -> list[_Row]:
    return [(prefix + name, value, text) for name, value, text in rows]
