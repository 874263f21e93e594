"""What a replica concludes from the Leases that it reads: which have expired, and its share."""

from collections.abc import Sequence
from dataclasses import dataclass

_DELETED = object()


@dataclass(slots=True)
class _Sighting:
    state: object
    held_for: float
    expires: float
    renewed: bool


class Sightings:
    """Expiry is counted on our own clock, from when we last saw a Lease change.

    Its timestamps come from another machine's clock, so they are never trusted.
    """

    def __init__(self) -> None:
        self._seen: dict[str, _Sighting] = {}

    def saw(self, name: str, state: object, *, held_for: float, now: float) -> None:
        """`held_for` is the Lease's duration, or 0 if it has no holder."""
        earlier = self._seen.get(name)
        if earlier is None or earlier.state != state:
            self._seen[name] = _Sighting(state, held_for, now + held_for, earlier is not None)

    def is_held(self, name: str, now: float) -> bool:
        """Also true of a Lease that was deleted under a holder who may not know yet."""
        return name in self._seen and now < self._seen[name].expires

    def is_being_renewed(self, name: str, now: float) -> bool:
        return self.is_held(name, now) and self._seen[name].renewed

    def forget_all_but(self, names: set[str], now: float) -> None:
        """The others were deleted, perhaps just after a renewal that we did not see."""
        for name in self._seen.keys() - names:
            self.saw(name, _DELETED, held_for=self._seen[name].held_for, now=now)
            if not self.is_held(name, now):
                del self._seen[name]


def fair_share(identity: str, members: Sequence[str], shards: int) -> int:
    """Members are listed oldest first, and the oldest take the shards that do not divide evenly."""
    if identity not in members:
        return 0
    share, extra = divmod(shards, len(members))
    return share + (members.index(identity) < extra)
