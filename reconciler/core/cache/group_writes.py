"""Read each other's writes: what the keys of one group have written, for the next that runs."""

from dataclasses import dataclass, field

from reconciler.core.cache.overlay import Overlay
from reconciler.core.cache.store import Writer
from reconciler.core.pacing.jobs import Job, steps

UNKNOWN_WRITE_SECONDS = 70  # By then a watch has shown the write, or is known to have stalled.


@dataclass(slots=True)
class _Recent:
    writers: set[Writer] = field(default_factory=set)  # Their writes may not be cached yet.
    unknown_until: float = 0  # Until then, a write of unknown outcome may not be either.


class GroupWrites:
    def __init__(self, overlay: Overlay) -> None:
        self._overlay = overlay
        self._groups: dict[str, _Recent] = {}

    def begin(self, group: str, reader: Writer, now: float) -> None:
        """The key reads live whatever the cache may not show yet."""
        if recent := self._groups.get(group):
            self._forget_cached(recent)
            if now < recent.unknown_until:
                self._overlay.require_all_lists(reader)
            for writer in recent.writers - {reader}:
                self._overlay.require_writes_of(writer, reader)

    def end(self, group: str, writer: Writer) -> None:
        if self._overlay.view(writer).written:
            self._groups.setdefault(group, _Recent()).writers.add(writer)

    def note_unknown_write(self, group: str, now: float) -> None:
        self._groups.setdefault(group, _Recent()).unknown_until = now + UNKNOWN_WRITE_SECONDS

    def tidy(self, now: float) -> Job[None]:
        for groups in steps(list(self._groups)):
            for group in groups:
                recent = self._groups[group]
                self._forget_cached(recent)
                if not recent.writers and now >= recent.unknown_until:
                    del self._groups[group]
            yield

    def _forget_cached(self, recent: _Recent) -> None:
        recent.writers = {one for one in recent.writers if self._overlay.view(one).written}
