"""`reconciler trigger`: waking keys by hand, and saying exactly what came of it."""

from reconciler.core.controller import Controller
from reconciler.dispatcher import clock
from reconciler.dispatcher.observe.explain import MAX_TROUBLES, explain, trouble_of
from reconciler.dispatcher.observe.status import Observer
from reconciler.errors import BadRequest
from reconciler.text import count

_CANNOT_RUN = (
    "out of scope",
    "not found",
    "on another replica",
    "without a replica",
    "changing hands",
)


def trigger(observer: Observer, name: str, key: str | None) -> list[str]:
    """Returns the lines to show."""
    if observer.stopping:
        raise BadRequest("The operator is stopping, and starts no more runs. Ask its successor.")
    engine = observer.dispatcher.engine
    engine.advance(clock.now())
    controller = engine.controller(name)
    return _all_keys(observer, controller) if key is None else _one_key(observer, controller, key)


def _one_key(observer: Observer, controller: Controller, key: str) -> list[str]:
    engine, name, primary = observer.dispatcher.engine, controller.name, controller.primary
    before = explain(observer, name, key)
    store = primary and primary.store_for(key)
    is_unseen = primary and before.state == "not synced" and not (store and key in store.entries)
    if before.state in _CANNOT_RUN or is_unseen:
        raise BadRequest(f"{key} cannot be triggered here. {before.reason}")
    engine.enqueue(name, key, why="triggered")
    now, cause = engine.triggers.now, ("triggered", "", "")
    # Whoever asks by hand does not want to sit out a debounce.
    engine.scheduler.request(controller.queue, key, cause, at=now, now=now, urgent=True)
    observer.dispatcher.step()
    lines, after = [f"Triggered {key} of {name}."], explain(observer, name, key)
    if before.state == "running":
        lines.append("It runs once more when its present run has ended.")
    elif before.state == "not known":
        lines.append(before.reason)
    if after.state == "waiting":
        lines.append(f"It is waiting. {after.reason}")
    return lines


def _all_keys(observer: Observer, controller: Controller) -> list[str]:
    engine, primary = observer.dispatcher.engine, controller.primary
    triggers = engine.triggers
    engine.enqueue_all(controller.name)
    observer.dispatcher.step()
    held, shards = len(triggers.owned), triggers.replica_shards
    which = "every key" if held == shards else "this replica's keys"
    if primary:
        keys = (key for store in primary.stores.values() for key in store.entries)
        which = count(sum(map(triggers.owns, keys)), "key")
    lines = [f"Triggered {which} of {controller.name}."]
    if held < shards:
        lines.append(f"This replica serves {held} of {shards} shards. Ask the others too.")
    if not controller.started:
        lines.append("It runs nothing until its caches have synced.")
    sources = [primary] if primary else controller.sources.values()
    troubles = (trouble_of(store) for source in sources for store in source.stores.values())
    return lines + list(filter(None, troubles))[:MAX_TROUBLES]
