"""A `to=` function: a hidden events controller, whose runs return keys for another to wake."""

from reconciler.core.backlog import MappingBacklog
from reconciler.core.cache.overlay import Origin
from reconciler.core.cache.store import Writer
from reconciler.core.controllers.base import Controller, Running
from reconciler.core.controllers.events import EventsController
from reconciler.core.parts import Parts
from reconciler.core.queue import Item
from reconciler.core.sources import Source
from reconciler.wire import ControllerSpec, Done, Run


class MappingController(EventsController):
    backlog: MappingBacklog

    def __init__(self, target: Controller, source: Source, number: int, parts: Parts) -> None:
        super().__init__(ControllerSpec(name=f"{target.name}/to-{number}", mode="events"), parts)
        self.backlog = MappingBacklog()
        self.source, self.mapped = source, source.spec
        self._target = target
        self._number = number
        self.start()

    def equip(self, run: Running, message: Run) -> bool:
        message.controller, message.mapper = self._target.name, self._number
        return super().equip(run, message)

    def serves(self, key: str) -> bool:
        return bool(self._parts.ownership.owned)  # Any object may map to one of our keys.

    def may_run(self, key: str) -> bool:
        return True  # It only reads, and a change left in the backlog would block the later ones.

    def has_object(self, key: str) -> bool:
        return self.source.entry(key) is not None

    def retry_delay(self, item: Item) -> float:
        has_untried = self.backlog.set_aside(item.key)
        return 0 if has_untried else super().retry_delay(item)

    def go_on_after(self, run: Running, done: Done) -> None:
        change, source = run.change, self.source
        assert change is not None and source.resource is not None
        cause = (change.type.lower(), source.resource.name, change.entry.key)
        origin, urgent = source.origin_of(change), not change.initial
        for key in done.keys:
            self._target.wake(key, cause, urgent=urgent, origin=origin, writer=change.writer)
        super().go_on_after(run, done)

    def claim(self, key: str, origin: Origin, writer: Writer) -> None:
        """An event that waits to be mapped has turned out to be the echo of this key's write."""
        for change in self.backlog.changes.get(key, ()):
            if self.source.origin_of(change) == origin:
                change.writer = writer
