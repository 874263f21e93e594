"""A model of the API server: one counter of versions, and every change that it ever made."""

from dataclasses import dataclass

from reconciler.objects.entry import Entry
from reconciler.objects.resource import ResourceType, split_key
from unit.core.rig import MAPS, entry


@dataclass
class Record:
    kind: ResourceType
    type: str
    entry: Entry
    author: str | None = None  # The key that this change must not wake.


class Cluster:
    def __init__(self):
        self.version = 1
        self.objects = {}
        self.log = []

    def change(self, kind, key, *, delete=False):
        old = self.objects.pop((kind, key), None)
        self.version += 1
        uid = old.uid if old else f"uid-{self.version}"
        owner = split_key(key)[1] if kind == MAPS else None
        body = {"spec": {"group": ("x", "x", "y", None)[self.version % 4]}}
        new = entry(key, self.version, kind, uid=uid, owner=owner, body=body)
        event = "ADDED" if old is None else "DELETED" if delete else "MODIFIED"
        if event != "DELETED":
            self.objects[kind, key] = new
        self.log.append(Record(kind, event, new))
        return self.log[-1]

    def listing(self, kind):
        return {key: one for (of, key), one in self.objects.items() if of == kind}

    def after(self, kind, version):
        return [one for one in self.log if one.kind == kind and one.entry.version > version]

    def history(self, kind, key):
        return [one for one in self.log if one.kind == kind and one.entry.key == key]

    def is_as_new_as(self, kind, key, seen, version):
        """Whether `seen`, which is None for "absent", was true at that version or later."""
        states = [None]
        for record in self.history(kind, key):
            if record.entry.version <= version:
                states.clear()
            states.append(None if record.type == "DELETED" else record.entry.version)
        return (seen and seen.version) in states
