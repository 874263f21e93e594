"""The runtime's metrics. Those that controller-runtime has too keep its names and labels."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import get_args
from urllib.parse import urlsplit

from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)

from reconciler.control.reports import Status, WatchState, WatchStatus
from reconciler.core.controller import Controller
from reconciler.core.stats import BUCKETS, FAILURES, Histogram
from reconciler.dispatcher import clock
from reconciler.dispatcher.observe.status import Observer

_BOUNDS = [*(f"{bound:g}" for bound in BUCKETS), "+Inf"]  # Spelled as Go spells them.
_BACKLOG_PRIORITY = "-100"

_Family = CounterMetricFamily | GaugeMetricFamily | HistogramMetricFamily


class _Page:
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


def collect(observer: Observer, dropped_logs: int) -> list[Metric]:
    status, page = observer.status(), _Page()
    controllers = observer.dispatcher.engine.wiring.controllers
    series = [*_process(status, dropped_logs), *_workers(status), *_watches(status.watches)]
    for one in status.controllers:
        series += _controller(controllers[one.name], one.limit, one.failing)
        series += _queue(controllers[one.name])
    series += _requests(status.server or "", observer.dispatcher.requests)
    for labels, rows in series:
        for name, value, text in rows:
            page.add(name, labels, value, text)
    return list(page.families.values())


def _controller(controller: Controller, limit: int, failing: int) -> Iterator[_Series]:
    stats, outcomes, labels = (
        controller.stats,
        controller.stats.outcomes,
        {"controller": controller.name},
    )
    errors = sum(outcomes[outcome] for outcome in FAILURES)
    results = {
        "success": outcomes["success"],
        "error": errors,
        "requeue": outcomes["requeue"] - stats.delayed_requeues,
        "requeue_after": stats.delayed_requeues,
    }
    for result, runs in results.items():
        yield labels | {"result": result}, [("controller_runtime_reconcile_total", runs, "Runs.")]
    rows: list[_Row] = [
        ("reconcile_errors_total", errors, "Runs that failed."),
        ("terminal_reconcile_errors_total", outcomes["permanent"], "Runs that raised Permanent."),
        ("reconcile_panics_total", outcomes["crash"], "Runs that ended their process."),
        ("reconcile_timeouts_total", outcomes["timeout"], "Runs that timed out."),
        ("reconcile_time_seconds", stats.worked, "From a run's dispatch to its end."),
        ("max_concurrent_reconciles", limit, "The most runs at once."),
        ("active_workers", controller.queue.running, "Runs in progress."),
    ]
    yield labels, _prefixed("controller_runtime_", rows)
    rows = [
        ("failing_keys", failing, "Keys whose last run failed."),
        ("triggers_merged_total", stats.merged, "Triggers for a key that was due anyway."),
        ("triggers_filtered_total", stats.filtered, "Updates that on= did not count."),
        ("triggers_echoed_total", stats.echoes, "A key's own writes, which did not wake it."),
    ]
    if backlog := controller.backlog:
        rows += [
            ("event_backlog_bytes", backlog.size, "Events that wait for the handler."),
            ("events_collapsed_total", backlog.collapsed, "Events folded into a net change."),
        ]
    yield labels, _prefixed("reconciler_", rows)


def _queue(controller: Controller) -> Iterator[_Series]:
    stats, lanes, now = controller.stats, controller.queue.lanes.values(), clock.now()
    labels = {"name": controller.name, "controller": controller.name}
    depths = {
        "0": sum(len(lane.fresh) for lane in lanes),
        _BACKLOG_PRIORITY: sum(len(lane.backlog) for lane in lanes),
    }
    for priority, depth in depths.items():
        yield labels | {"priority": priority}, [("workqueue_depth", depth, "Keys that are due.")]
    ages = [now - run.started for run in controller.running.values()]
    rows: list[_Row] = [
        ("adds_total", stats.adds, "Triggers that asked for a new run."),
        ("retries_total", stats.retries, "Retries after a failure."),
        ("queue_duration_seconds", stats.waited, "From when a key is due to its dispatch."),
        ("work_duration_seconds", stats.worked, "From a run's dispatch to its end."),
        ("unfinished_work_seconds", sum(ages), "The summed age of the runs in progress."),
        ("longest_running_processor_seconds", max(ages, default=0), "The oldest run's age."),
    ]
    yield labels, _prefixed("workqueue_", rows)


def _workers(status: Status) -> Iterator[_Series]:
    for worker in status.workers:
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


def _process(status: Status, dropped_logs: int) -> Iterator[_Series]:
    # Scraped by annotation, all operators share one `job`, so sums over replicas need this label.
    named = {"operator": status.operator or ""}
    build = ("reconciler_build_info", 1, "The operator's name and the runtime's version.")
    yield named | {"version": status.version}, [build]
    rows: list[_Row] = [
        ("ready", status.ready, "1 while /readyz passes."),
        ("log_lines_dropped_total", dropped_logs, "Lines lost while nobody read the log."),
    ]
    yield {}, _prefixed("reconciler_", rows)
    if status.leases:
        held = sum(lease.state is not None for lease in status.leases)
        rows = [
            ("shards", len(status.leases), "Replica shards in all. 1 with leader election."),
            ("shards_held", held, "Replica shards whose Lease this replica holds."),
        ]
        yield named, _prefixed("reconciler_", rows)
    for lease in status.leases:
        row = ("leader_election_master_status", bool(lease.state), "1 while it holds this Lease.")
        yield {"name": lease.name}, [row]


def _prefixed(prefix: str, rows: Iterable[_Row]) -> list[_Row]:
    return [(prefix + name, value, text) for name, value, text in rows]
