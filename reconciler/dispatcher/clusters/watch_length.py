"""How long each watch is asked to last."""

import random

# HTTP/1.1 has no ping. A watch that the server must end this soon is found out if it stalls.
WATCH_SECONDS = (45, 60)

SHORTEST_IDLE_LIMIT = 4  # A watch that is cut after less silence was not cut for being idle.
TRUST_ONE_CUT = 300
TRUST_TWO_CUTS = 6 * 3600


class WatchLength:
    """Keeps watches shorter than the silence after which a load balancer cuts them.

    One cut may have had another cause, so what it teaches is forgotten soon, unless the next
    watch of full length is cut after the same silence.
    """

    def __init__(self) -> None:
        self._idle_limit = 0.0
        self._trusted_until = 0.0

    def next(self, now: float) -> int:
        if now >= self._trusted_until:
            return random.randint(*WATCH_SECONDS)
        return int(min(self._idle_limit * random.uniform(0.65, 0.8), WATCH_SECONDS[1]))

    def learn_from_cut(self, *, silence: float, asked: int, now: float, cleanly: bool) -> bool:
        """Whether being idle explains why a watch that was asked to last so long ended early."""
        if not SHORTEST_IDLE_LIMIT <= silence < asked:
            return False
        is_repeat = abs(silence - self._idle_limit) < 1
        self._idle_limit = silence
        if is_repeat:
            self._trusted_until = now + TRUST_TWO_CUTS
        elif not cleanly:  # A clean end may be a proxy's, but is more often a change of the CRD.
            self._trusted_until = now + TRUST_ONE_CUT
        return True

    def forget(self) -> None:
        """After a failure, which may have been what cut the watch."""
        self._trusted_until = 0.0
