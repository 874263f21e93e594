"""The keys whose writes someone keeps undoing. Each rests before it writes again."""

from collections.abc import Iterator
from dataclasses import dataclass

from reconciler.objects.fights import FORGOTTEN_AFTER
from reconciler.objects.resource import cluster_prefix
from reconciler.wire import Fought


@dataclass(slots=True)
class Fight:
    latest: Fought
    reported_at: float
    rests_until: float
    is_over_own_object: bool


class Fights:
    def __init__(self) -> None:
        self.keys: dict[str, Fight] = {}

    def note(self, key: str, report: Fought, own_resource: str, now: float) -> None:
        fought = report.resource.name, cluster_prefix(report.resource.cluster) + report.key
        is_own = fought == (own_resource, key)
        until, earlier = now + report.seconds, self.keys.get(key)
        if earlier and earlier.rests_until > now:  # One run may fight over several objects.
            until, is_own = max(until, earlier.rests_until), is_own or earlier.is_over_own_object
        self.keys[key] = Fight(report, now, until, is_own)

    def note_edit(self, key: str, *, is_deletion: bool) -> None:
        """Whoever edits the key's own object should not wait, unless that is the other side."""
        if (fight := self.keys.get(key)) and (is_deletion or not fight.is_over_own_object):
            fight.rests_until = 0

    def rest_of(self, key: str) -> float:
        """Until when no change wakes the key."""
        return self.keys[key].rests_until if key in self.keys else 0

    def of(self, key: str, now: float) -> Fought | None:
        fight = self.keys.get(key)
        return fight.latest if fight and now - fight.reported_at < FORGOTTEN_AFTER else None

    def current(self, now: float) -> Iterator[Fought]:
        return filter(None, (self.of(key, now) for key in self.keys))

    def forget_ended(self, now: float) -> None:
        self.keys = {key: fight for key, fight in self.keys.items() if self.of(key, now)}
