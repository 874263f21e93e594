"""The tables of `reconciler status`."""

from collections.abc import Iterator
from typing import Any

from rich.console import RenderableType

from reconciler.cli.views import tables
from reconciler.cli.views.tables import alarming, coloured, mebibytes, plain, table
from reconciler.control.reports import Status, WatchStatus
from reconciler.text import count, span, watched

MAX_WATCHES = 30


def print_status(report: Any) -> None:
    console = tables.console()
    for part in _parts(tables.read(report, Status)):
        console.print(part)


def _parts(status: Status) -> Iterator[RenderableType]:
    yield tables.headline(status)
    server = f", on {status.server}" if status.server else ""
    yield plain(f"sharded-reconciler {status.version}, process {status.pid}{server}")
    yield from tables.troubles(status)
    for section in (_controllers, _hooks, _workers, _watches, _members, _leases):
        if parts := list(section(status)):
            yield from ("", *parts)


def _controllers(status: Status) -> Iterator[RenderableType]:
    if status.controllers:
        yield table(
            ["CONTROLLER", ">RUNNING", ">WAITING", ">DELAYED", ">FAILING", ">RUNS", ">ERRORS"],
            (
                (
                    one.name if one.started else f"{one.name} (syncing)",
                    f"{one.running}/{one.limit}",
                    *(one.waiting, one.delayed, alarming(one.failing), one.runs, one.errors),
                )
                for one in status.controllers
            ),
        )


def _hooks(status: Status) -> Iterator[RenderableType]:
    if status.hooks:
        yield table(
            ["HOOK", ">RUNNING", ">REVIEWS", ">DENIED", ">ERRORS"],
            (
                (one.path, one.running, one.reviews, one.denied, alarming(one.errors))
                for one in status.hooks
            ),
        )


def _workers(status: Status) -> Iterator[RenderableType]:
    yield table(
        ["WORKER", "STATE", ">PID", ">BUSY", ">WAITING", ">RUNS", ">CPU", ">MEMORY", ">RESTARTS"],
        (
            (
                *(one.name, coloured(one.state), str(one.pid or "-"), f"{one.busy}/{one.slots}"),
                *(one.waiting, one.runs, span(one.cpu_seconds), mebibytes(one.memory_bytes)),
                alarming(one.restarts),
            )
            for one in status.workers
        ),
    )


def _watches(status: Status) -> Iterator[RenderableType]:
    shown = sorted(status.watches, key=lambda one: (one.state, _name(one)))[:MAX_WATCHES]
    if shown:
        yield table(
            ["WATCH", "STATE", ">OBJECTS", ">RELISTS", ">HEARD"],
            (
                (_name(one), coloured(one.state), one.objects, one.relists, span(one.age_seconds))
                for one in shown
            ),
        )
    if hidden := len(status.watches) - len(shown):
        yield f"And {count(hidden, 'other')}, which --json lists."
    failing = [watch for watch in shown if watch.problem]
    # The headline has given the first one's cause.
    for watch in failing if len(failing) > 1 else ():
        yield plain(f"{_name(watch)}: {watch.problem}", "red")


def _members(status: Status) -> Iterator[RenderableType]:
    shown = sorted(status.members, key=lambda one: (not one.problem, one.name))[:MAX_WATCHES]
    if shown:
        yield table(
            ["MEMBER", "STATE", "SERVER", ">WATCHES", ">OBJECTS"],
            ((it.name, it.state, it.server or "-", it.watches, it.objects) for it in shown),
        )
    if hidden := len(status.members) - len(shown):
        yield f"And {count(hidden, 'other')}, which --json lists."
    yield from (plain(f"{one.name}: {one.problem}", "red") for one in shown if one.problem)


def _leases(status: Status) -> Iterator[RenderableType]:
    if status.leases:
        yield table(
            ["LEASE", "HOLDER", "HERE"],
            (
                (f"{one.namespace}/{one.name}", one.holder or "-", one.state or "-")
                for one in status.leases
            ),
        )


def _name(watch: WatchStatus) -> str:
    name = watched(watch.resource, watch.namespace, watch.labels, watch.fields)
    return f"{name} (metadata)" if watch.metadata_only else name
