"""What the control socket can be asked."""

import os
from typing import Any

from msgspec import to_builtins

from reconciler.dispatcher.control_server import Command
from reconciler.dispatcher.observe.activity import activity
from reconciler.dispatcher.observe.explain import explain
from reconciler.dispatcher.observe.status import Observer
from reconciler.dispatcher.pool.reloading import reload_or_report
from reconciler.dispatcher.trigger import trigger
from reconciler.errors import BadRequest


def commands_of(observer: Observer) -> dict[str, Command]:
    dispatcher = observer.dispatcher

    def identify() -> dict[str, Any]:
        return {"pid": os.getpid(), "target": dispatcher.settings.target}

    async def scale(workers: int) -> None:
        if type(workers) is not int or workers < 1:
            raise BadRequest("The number of workers must be 1 or more.")
        await dispatcher.pool.resize(workers)

    return {
        "identify": identify,
        "scale": scale,
        "reload": lambda: reload_or_report(dispatcher.pool),
        "status": lambda: to_builtins(observer.status()),
        "activity": lambda: to_builtins(activity(observer)),
        "explain": lambda controller, key: to_builtins(explain(observer, controller, key)),
        "trigger": lambda controller, key: trigger(observer, controller, key),
    }
