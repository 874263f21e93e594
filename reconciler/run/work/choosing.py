"""Which class carries out which work of a controller."""

from collections.abc import Callable
from typing import Any

from reconciler import wire
from reconciler.run.declarations import Declaration
from reconciler.run.host import RunHost
from reconciler.run.work.delivering import Delivering
from reconciler.run.work.endless import RunningDaemon, RunningTask
from reconciler.run.work.handling import Aggregating, Handling
from reconciler.run.work.mapping import MappingKeys
from reconciler.run.work.reconciling import Reconciling
from reconciler.wire import work

_CLASSES: dict[type, Callable[[RunHost, Declaration, wire.Run], Handling[Any]]] = {
    work.Reconcile: Reconciling,
    work.Aggregate: Aggregating,
    work.Delivery: Delivering,
    work.Mapping: MappingKeys,
    work.Daemon: RunningDaemon,
    work.Task: RunningTask,
}


def handling_of(host: RunHost, run: wire.Run) -> Handling[Any]:
    return _CLASSES[type(run.work)](host, host.controllers[run.controller], run)
