"""The log's account of what is watched, where, and by how many workers."""

from collections.abc import Iterator

from reconciler.core.controller import Controller
from reconciler.core.engine import Engine
from reconciler.dispatcher.settings import Settings
from reconciler.text import count, some
from reconciler.version import VERSION
from reconciler.wire import WatchSpec

_VERBS = {"self": "handles", "owner": "owns", "none": "reads"}


def describe_operator(name: str, engine: Engine, settings: Settings, server: str) -> Iterator[str]:
    namespaces = engine.wiring.namespaces
    if settings.namespace_selector is not None:
        where = f"the namespaces that match {settings.namespace_selector}"
    elif namespaces is None:
        where = "all namespaces"
    else:
        where = f"namespace {some(sorted(namespaces))}" if namespaces else "no namespace yet"
    workers = count(engine.scheduler.workers, "worker")
    yield (
        f"Operator {name} (sharded-reconciler {VERSION}) watches {where} on {server}, "
        f"with {workers} of {count(settings.threads, 'thread')}."
    )
    for controller in engine.wiring.controllers.values():
        watches = [_describe(spec) for spec in controller.sources if spec.route != "finalizer"]
        yield f"Controller {controller.name} {'; '.join(watches) or 'watches nothing'}."


def describe_start(controller: Controller) -> tuple[str, bool]:
    """The line, and whether the controller has all that it watches."""
    lacking = [spec.kind_name for spec, one in controller.sources.items() if not one.resource]
    stores = [store for source in controller.sources.values() for store in source.stores.values()]
    lacking += [str(store.scope) for store in stores if not store.synced]
    if lacking:
        return f"Controller {controller.name} started, still without {some(lacking)}.", False
    cached = sum(len(store.entries) for store in set(stores))
    return f"Controller {controller.name} started, with {count(cached, 'object')} cached.", True


def _describe(spec: WatchSpec) -> str:
    selectors = ",".join(filter(None, (spec.labels, spec.fields)))
    where = f" in {spec.namespace}" if spec.namespace else ""
    return f"{_VERBS.get(spec.route, 'watches')} {spec.kind_name}{where}" + (
        f" with {selectors}" if selectors else ""
    )
