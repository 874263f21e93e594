"""What the control socket can be asked."""

import os
from typing import Any

from reconciler.dispatcher.control_server import Command
from reconciler.dispatcher.dispatcher import Dispatcher
from reconciler.dispatcher.reloading import reload_or_report


def commands_of(dispatcher: Dispatcher) -> dict[str, Command]:
    def identify() -> dict[str, Any]:
        return {"pid": os.getpid(), "target": dispatcher.settings.target}

    async def scale(workers: int) -> None:
        if type(workers) is not int or workers < 1:
            raise ValueError("The number of workers must be 1 or more.")
        await dispatcher.pool.resize(workers)

    async def reload() -> None:
        await reload_or_report(dispatcher.pool)

    return {"identify": identify, "scale": scale, "reload": reload}
