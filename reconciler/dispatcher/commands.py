"""What the control socket can be asked."""

import os
import time
from typing import Any

from msgspec import to_builtins

from reconciler.dispatcher.control_server import Command
from reconciler.dispatcher.observe.activity import activity
from reconciler.dispatcher.observe.explain import explain
from reconciler.dispatcher.observe.status import Observer
from reconciler.dispatcher.reloading import reload_or_report

_CANNOT_RUN = ("out of scope", "not found", "on another replica", "without a replica")


def commands_of(observer: Observer) -> dict[str, Command]:
    dispatcher, engine = observer.dispatcher, observer.dispatcher.engine

    def identify() -> dict[str, Any]:
        return {"pid": os.getpid(), "target": dispatcher.settings.target}

    async def scale(workers: int) -> None:
        if type(workers) is not int or workers < 1:
            raise ValueError("The number of workers must be 1 or more.")
        await dispatcher.pool.resize(workers)

    def trigger(controller: str, key: str | None) -> None:
        engine.advance(time.monotonic())
        if key is None:
            engine.enqueue_all(controller)
        else:
            found, primary = (
                explain(dispatcher, controller, key),
                engine.controller(controller).primary,
            )
            store = primary and primary.store_for(key)
            is_unseen = found.state == "not synced" and not (store and key in store.entries)
            if found.state in _CANNOT_RUN or is_unseen:
                raise ValueError(f"{key} cannot be triggered here. {found.reason}")
            engine.enqueue(controller, key, why="triggered")
        dispatcher.step()

    return {
        "identify": identify,
        "scale": scale,
        "reload": lambda: reload_or_report(dispatcher.pool),
        "status": lambda: to_builtins(observer.status()),
        "activity": lambda: to_builtins(activity(observer)),
        "explain": lambda controller, key: to_builtins(explain(dispatcher, controller, key)),
        "trigger": trigger,
    }
