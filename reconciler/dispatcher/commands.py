"""What the control socket can be asked."""

import os
from functools import partial

from msgspec import to_builtins

from reconciler.dispatcher import clock
from reconciler.dispatcher.control_server import Command
from reconciler.dispatcher.dispatcher import Dispatcher
from reconciler.dispatcher.observe.explain import explain, key_snapshot
from reconciler.dispatcher.observe.settling import unsettled
from reconciler.dispatcher.observe.status import activity, status
from reconciler.dispatcher.pool.reloading import reload_or_report
from reconciler.errors import BadRequest


def commands_of(dispatcher: Dispatcher) -> dict[str, Command]:
    return {
        "identify": lambda: {"pid": os.getpid(), "target": dispatcher.settings.target},
        "scale": partial(_scale, dispatcher),
        "reload": partial(_reload, dispatcher),
        "status": lambda: to_builtins(status(dispatcher, dispatcher.engine.controllers())),
        "activity": lambda: to_builtins(activity(dispatcher)),
        "explain": lambda controller, key: to_builtins(explain(dispatcher, controller, key)),
        "trigger": partial(_trigger, dispatcher),
        "unsettled": partial(unsettled, dispatcher),
        "failing": dispatcher.engine.failing_keys,
        "hurry": partial(_hurry, dispatcher),
    }


def _hurry(dispatcher: Dispatcher) -> int:
    keys = dispatcher.engine.hurry(clock.now())
    dispatcher.step()
    return keys


async def _reload(dispatcher: Dispatcher) -> None:
    await reload_or_report(dispatcher.pool)
    if dispatcher.webhooks:
        await dispatcher.webhooks.settled()


async def _scale(dispatcher: Dispatcher, workers: int) -> None:
    if type(workers) is not int or workers < 1:
        raise BadRequest("The number of workers must be 1 or more.")
    await dispatcher.pool.resize(workers)


def _trigger(dispatcher: Dispatcher, controller: str, key: str | None) -> list[str]:
    """Wake keys by hand. Returns lines that say exactly what came of it."""
    if dispatcher.stopping:
        raise BadRequest("The operator is stopping, and starts no more runs. Ask its successor.")
    if key is None:
        lines = dispatcher.engine.trigger_all(controller, clock.now())
        dispatcher.step()
        return lines
    before, known = explain(dispatcher, controller, key), key_snapshot(dispatcher, controller, key)
    is_unseen = before.state == "not synced" and known.is_unseen
    if known.verdict is None or before.state in ("out of scope", "not found") or is_unseen:
        raise BadRequest(f"{key} cannot be triggered here. {before.reason}")
    dispatcher.engine.enqueue(controller, key, clock.now(), by_hand=True)
    dispatcher.step()
    lines, after = [f"Triggered {key} of {controller}."], explain(dispatcher, controller, key)
    if before.state == "running":
        lines.append("It runs once more when its present run has ended.")
    elif before.state == "not known":
        lines.append(before.reason)
    if after.state == "waiting":
        lines.append(f"It is waiting. {after.reason}")
    return lines
