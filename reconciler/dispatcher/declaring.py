"""Putting what an operator declares into force, at the start and at each reload."""

import asyncio
from collections.abc import Awaitable, Callable

from reconciler.core.engine import Engine
from reconciler.declared import ControllerSpec, OperatorSpec
from reconciler.dispatcher import clock
from reconciler.dispatcher.clusters.cluster import Cluster
from reconciler.dispatcher.logs import log
from reconciler.dispatcher.settings import Provision, Settings, configured_controllers
from reconciler.errors import SetupError
from reconciler.text import count, some, watched
from reconciler.version import VERSION
from reconciler.wire import Declared


async def prepare(
    settings: Settings,
    engine: Engine,
    connection: Awaitable[Cluster],
    provision: Provision | None,
    register: Callable[[OperatorSpec], Awaitable[None]],
    declared: Declared,
    earlier: Declared | None,
) -> Callable[[int], None]:
    """Raises SetupError and changes nothing, or returns the call that installs for N workers."""
    operator, cluster = declared.operator, await connection
    if earlier and settings.election and operator.name != earlier.operator.name:
        raise SetupError("The operator's name also names its Leases. Restart to change it.")
    for warning in declared.warnings:
        if earlier is None or warning not in earlier.warnings:
            log.warning("%s", warning)
    if provision:
        await asyncio.to_thread(provision, declared.crds, not operator.webhook_paths)
    if earlier is None:
        await cluster.discover()
    specs = configured_controllers(operator, settings, cluster.kinds.resolve_if_known)
    await register(operator)

    def install(workers: int) -> None:
        access = cluster.client.access
        _choose_namespaces(settings, engine, operator, earlier.operator if earlier else None)
        engine.declare(specs, access.namespace, clock.now(), operator.hook_reads)
        cluster.bind_kinds()
        log.info(
            "Operator %s (sharded-reconciler %s) watches %s on %s, with %s of %s.",
            *(operator.name, VERSION, _where(settings, engine), access.server),
            *(count(workers, "worker"), count(settings.threads, "thread")),
        )
        for spec in specs:
            log.info("Controller %s %s.", spec.name, _describe(spec))

    return install


def _choose_namespaces(
    settings: Settings, engine: Engine, operator: OperatorSpec, earlier: OperatorSpec | None
) -> None:
    """A reload keeps them as they are, unless no flag chose them and the operator's changed."""
    selector = settings.namespace_selector
    if earlier is None and selector is not None:
        engine.follow_namespaces(selector)
    elif earlier is None:
        engine.set_namespaces(settings.namespaces or operator.namespaces)
    elif selector is None and not settings.namespaces and earlier.namespaces != operator.namespaces:
        engine.set_namespaces(operator.namespaces)


def _where(settings: Settings, engine: Engine) -> str:
    if settings.namespace_selector is not None:
        return f"the namespaces that match {settings.namespace_selector}"
    if (namespaces := engine.overview().namespaces) is None:
        return "all namespaces"
    return f"namespace {some(sorted(namespaces))}" if namespaces else "no namespace yet"


def _describe(spec: ControllerSpec) -> str:
    watches = (
        f"{one.route.verb} {watched(one.kind_name, one.namespace, one.labels, one.fields)}"
        + (f" in the clusters {one.clusters.name}" if one.clusters else "")
        for one in dict.fromkeys(filter(None, (spec.primary, *spec.watches)))
    )
    if spec.lasts:
        return "; ".join([f"is a {spec.mode}", *watches])
    return "; ".join(watches) or "watches nothing"
