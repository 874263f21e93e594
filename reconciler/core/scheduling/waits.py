"""The keys whose last run raised `Waiting`, or found its object paused. They hold nothing else."""

from typing import NamedTuple

from reconciler.wire import Done


class Wait(NamedTuple):
    since: float  # The end of the first of the runs in a row that waited.
    message: str


class Waits:
    def __init__(self) -> None:
        # Each is in the order of `since`, and a key is in one of them at most.
        self.keys: dict[str, Wait] = {}
        self.paused: dict[str, float] = {}

    def note(self, key: str, done: Done, now: float) -> None:
        if done.outcome == "waiting":
            self.keys[key] = Wait(self.keys[key].since if key in self.keys else now, done.error)
        elif self.keys:
            self.keys.pop(key, None)
        if done.outcome == "paused":
            self.paused.setdefault(key, now)
        elif self.paused:
            self.paused.pop(key, None)

    def forget(self, key: str) -> None:
        self.keys.pop(key, None)
        self.paused.pop(key, None)
