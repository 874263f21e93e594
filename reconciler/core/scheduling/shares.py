"""What a replica concludes from the Leases that it reads: which have expired, and its share."""

from collections.abc import Sequence
from dataclasses import dataclass

_DELETED = object()


@dataclass(frozen=True, slots=True)
class _Observed:
    state: object
    duration: float
    expires: float  # `duration` after we first saw this state.
    has_changed: bool  # We saw another state before this one.


class LeaseExpiry:
    """Which Leases are still held. A Lease never expires here before it does for its holder.

    The holder counts from when it sent a renewal, and we count from when we saw that, which is
    later. A Lease's timestamps come from another machine's clock, so they are never trusted.
    """

    def __init__(self) -> None:
        self._seen: dict[str, _Observed] = {}

    def observe(self, name: str, state: object, *, duration: float, now: float) -> None:
        """`duration` is 0 for a Lease that has no holder."""
        earlier = self._seen.get(name)
        if earlier is None or earlier.state != state:
            self._seen[name] = _Observed(state, duration, now + duration, earlier is not None)

    def is_held(self, name: str, now: float) -> bool:
        """Also true of a Lease that was deleted under a holder who may not know yet."""
        return name in self._seen and now < self._seen[name].expires

    def is_being_renewed(self, name: str, now: float) -> bool:
        return self.is_held(name, now) and self._seen[name].has_changed

    def observe_deletions(self, remaining: set[str], now: float) -> None:
        """A deletion counts as a renewal, since it may hide one that we did not see."""
        for name in self._seen.keys() - remaining:
            self.observe(name, _DELETED, duration=self._seen[name].duration, now=now)
            if not self.is_held(name, now):
                del self._seen[name]


def fair_share(identity: str, members: Sequence[str], shards: int) -> int:
    """Members are listed oldest first, and the oldest take the shards that do not divide evenly."""
    if identity not in members:
        return 0
    share, extra = divmod(shards, len(members))
    return share + (members.index(identity) < extra)
