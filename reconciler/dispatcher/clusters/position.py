"""Where an informer stands in its kind's history, and what it must therefore do next."""

from typing import Literal

from reconciler.dispatcher import clock


class Position:
    """The version of the last thing that the engine was given, and how far it can be trusted.

    - "lost": changes may be missing, so only a list helps.
    - "unchecked": the server may have gone back in time, so it is asked before the next watch.
    - "sound": a watch resumes here.
    """

    def __init__(self) -> None:
        self.state: Literal["lost", "unchecked", "sound"] = "lost"
        self.version = ""
        self.confirmed_at = clock.now()  # When the server last showed that it has this version.

    def confirm(self, version: str) -> None:
        self.state, self.version, self.confirmed_at = "sound", version, clock.now()

    def needs_check(self) -> None:
        if self.state == "sound":
            self.state = "unchecked"

    def lose(self) -> None:
        self.state = "lost"
