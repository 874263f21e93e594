"""The files through which `shake` and a worker talk. Unlike a socket, they outlive a crash."""

from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from reconciler.objects.urls import Locator

ORDERS, STEP, JOURNAL = "orders.json", "step", "journal.jsonl"
OWN_NAMESPACE = "<namespace>"

WriteFault = Literal["crash-before", "crash-after", "error", "lost-answer"]


class WriteId(NamedTuple):
    """A write, as it is the same in every play of a story."""

    step: int
    verb: str
    resource: str  # With its subresource, if it has one.
    key: str
    nth: int = 1  # Among the successful writes that are otherwise alike.


class Names(msgspec.Struct):
    """Which names differ from play to play. Those are compared by their prefix."""

    fixed: set[str] = set()
    prefixes: dict[str, list[str]] = {}  # By resource, the longest first.

    def pattern_of(self, resource: str, name: str, namespace: str) -> str:
        """`namespace` is the play's own."""
        name = name.replace(namespace, OWN_NAMESPACE)
        if not name or f"{resource}/{name}" in self.fixed:
            return name
        fitting = (one for one in self.prefixes.get(resource, ()) if name.startswith(one))
        return next((f"{prefix}*" for prefix in fitting), name)

    def key_of(self, at: Locator, namespace: str) -> str:
        name = self.pattern_of(at.resource, at.name, namespace)
        if at.namespace in ("", namespace):
            return name
        return f"{self.pattern_of('namespaces', at.namespace, namespace)}/{name}"

    def id_of(self, write: "JournalLine", namespace: str) -> WriteId:
        at = write.at
        resource = f"{at.resource}/{at.subresource}".rstrip("/")
        return WriteId(write.step, write.verb, resource, self.key_of(at, namespace))


class Orders(msgspec.Struct):
    server: str  # A worker obeys them only if this is its API server, and that is on loopback.
    namespace: str
    names: Names
    fault: WriteFault | None = None
    write: WriteId | None = None


class JournalLine(msgspec.Struct):
    """A write that succeeded, or at which the fault fired."""

    step: int
    verb: str
    at: Locator
    origin: str = ""  # The handler's line.
    is_stored: bool = True
    is_new: bool = False
    has_fault: bool = False


def read_journal(folder: Path) -> list[JournalLine]:
    lines = (folder / JOURNAL).read_bytes().split(b"\n")[:-1]  # The last may be half written.
    return [msgspec.json.decode(line, type=JournalLine) for line in lines]
