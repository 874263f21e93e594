"""The `reads=` of all hooks. It has watches as a controller does, but no key, so it never runs."""

from reconciler.core.controllers.base import Controller, Running
from reconciler.core.scheduling.queue import Item
from reconciler.wire.work import Work


class HookReads(Controller):
    def work_for(self, run: Running) -> Work | None:
        return None

    def asker(self) -> Running:
        """What stands for a review when it reads."""
        cause = ("review", "", "")
        return Running(0, self, Item(self.queue, "", cause), 0, cause, True, self._parts.now)
