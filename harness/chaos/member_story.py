"""The user of the chaos test with members, and the judge of what becomes of the copies."""

import contextlib
import random
from dataclasses import dataclass, field
from typing import NamedTuple

from reconciler.errors import ApiError
from reconciler.local.client import Client


@dataclass
class SourceHistory:
    selections: list[list[str]] = field(default_factory=list)  # By revision, the members.
    is_deleted: bool = False
    may_remain_in: set[str] = field(default_factory=set)  # Their Secrets were gone as it went.


class SeenCopy(NamedTuple):
    uid: str
    revision: int


class MemberStory:
    """It edits and looks from one thread, straight at the API servers and past every fault."""

    def __init__(self, home: Client, members: dict[str, Client], objects: int, seed: int) -> None:
        self.violations: list[str] = []
        self.absent: set[str] = set()  # The members whose Secrets are gone.
        self.edits = self.deletions_seen = 0
        self._home, self._members, self._objects = home, members, objects
        self._chance = random.Random(f"edits {seed}")
        self._sources: dict[str, SourceHistory] = {}
        self._copies: dict[str, dict[str, SeenCopy]] = {name: {} for name in members}
        self._deleted_by_us: set[str] = set()

    def edit(self) -> None:
        chance, self.edits = self._chance, self.edits + 1
        living = [name for name, source in self._sources.items() if not source.is_deleted]
        name = chance.choice(living) if len(living) >= self._objects else f"s{len(self._sources)}"
        source, luck = self._sources.setdefault(name, SourceHistory()), chance.random()
        if source.selections and luck < 0.1:
            self._delete(name)
        elif source.selections and luck < 0.2:
            self._delete_a_copy(name, chance.choice(list(self._members)))
        else:
            source.selections.append([it for it in self._members if chance.random() < 0.75])
            data = {
                "revision": str(len(source.selections) - 1),
                "members": " ".join(source.selections[-1]),
                "insists": "yes" * (int(name[1:]) % 2),
            }
            metadata = {"name": name, "labels": {"source": ""}}
            self._home.apply(
                {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}
            )

    def note_absence(self, member: str) -> None:
        """Call it just before the Secret goes, which lets go of the owners being deleted."""
        for obj in self._home.list("configmaps", labels="source"):
            if (source := self._sources[obj["metadata"]["name"]]).is_deleted:
                source.may_remain_in.add(member)

    def look(self) -> None:
        for member, client in self._members.items():
            try:
                listed = client.list("configmaps")
            except ApiError:
                continue
            found = {
                it["metadata"]["name"]: SeenCopy(it["metadata"]["uid"], int(it["data"]["revision"]))
                for it in listed
            }
            for name, before in self._copies[member].items():
                self._judge(member, name, before, found.get(name))
            self._copies[member] = found

    def unfinished(self) -> list[str]:
        self.look()
        stored = {it["metadata"]["name"] for it in self._home.list("configmaps", labels="source")}
        left = []
        for name, source in self._sources.items():
            left += [f"The deleted {name} is stuck."] * (source.is_deleted and name in stored)
            for member, copies in self._copies.items():
                is_wanted = not source.is_deleted and member in source.selections[-1]
                wanted = len(source.selections) - 1 if is_wanted else None
                revision = copies[name].revision if name in copies else None
                if revision != wanted and member not in source.may_remain_in:
                    left.append(f"{member} has revision {revision} of {name}, and not {wanted}.")
        return left

    def delete_all(self) -> None:
        for name in [name for name, source in self._sources.items() if not source.is_deleted]:
            self._delete(name)

    def _delete(self, name: str) -> None:
        self._sources[name].is_deleted = True
        self._sources[name].may_remain_in |= self.absent
        self._home.delete("configmaps", name)

    def _delete_a_copy(self, name: str, member: str) -> None:
        if copy := self._copies[member].get(name):
            self._deleted_by_us.add(copy.uid)
            client = self._members[member]
            path = f"/api/v1/namespaces/{client.namespace}/configmaps/{name}"
            with contextlib.suppress(ApiError):
                client.request("DELETE", path, {"preconditions": {"uid": copy.uid}}, retry=False)

    def _judge(self, member: str, name: str, before: SeenCopy, now: SeenCopy | None) -> None:
        source = self._sources[name]
        if now and now.revision < before.revision:
            self.violations.append(
                f"{name} went back from {before.revision} to {now.revision} in {member}."
            )
        if (now and now.uid == before.uid) or before.uid in self._deleted_by_us:
            return
        self.deletions_seen += 1
        was_dropped = any(member not in one for one in source.selections[before.revision :])
        if not (was_dropped or source.is_deleted):
            self.violations.append(f"{name} was deleted in {member}, where it was always wanted.")
