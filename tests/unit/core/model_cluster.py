"""A model of the API server and of a replica's watches, which `test_promises.py` builds on."""

from collections import Counter
from copy import copy
from dataclasses import dataclass
from unittest.mock import patch

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule

from reconciler.core.pacing.jobs import finish
from reconciler.core.scheduling.placement import shard_of_namespace
from reconciler.objects.entry import Entry
from reconciler.objects.resource import ResourceType, split_key
from unit.core.rig import KINDS, MAPS, SECRETS, WIDGETS, entry

NAMESPACES = ("ns", "shop")  # One in each of two shards.
KEYS = ("ns/a", "ns/b", "shop/c")
SEEN = Counter()  # Shows that the machine reaches these paths.
picks = st.integers(0, 11)
flags = st.booleans()
some_keys = st.sampled_from(KEYS)
often = st.sampled_from([True, True, False])


def pick(choices, number):
    choices = list(choices)
    return choices[number % len(choices)] if choices else None


def shard_of(key):
    return shard_of_namespace(split_key(key)[0], 2)


def is_within(store, key):
    return store.scope.namespace in ("", split_key(key)[0])


@dataclass
class Record:
    kind: ResourceType
    type: str
    entry: Entry
    author: str | None = None  # The key that this change must not wake.


class Cluster:
    """One counter of versions, and every change that was ever made."""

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


class Watches(RuleBasedStateMachine):
    """Feeds the engine at any pace, and notes which runs and events that gives reason for."""

    @rule(shards=st.sets(st.integers(0, 1), min_size=1).map(frozenset))
    def shards_move(self, shards):
        if not self.sharded:
            return
        if shards - self.served:
            self.engine.watch_shards(self.served | shards)
            assert not self.engine.has_listed_shards()
            self.catch_up()
            self.rig.finish_jobs()
            assert self.engine.has_listed_shards()
        for key in (key for key in KEYS if shard_of(key) in shards ^ self.served):
            SEEN["moved"] += key in self.last_read
            self.events[key].clear()
            self.delivering -= {run.id for run in self.runs.values() if run.key == key}
            if shard_of(key) in shards and (widget := self.cluster.objects.get((WIDGETS, key))):
                self.events[key].append(("ADDED", widget.version))
            self.justified.add(key)
        self.served = shards
        self.engine.serve_shards(shards, self.rig.now)
        self.engine.watch_shards(shards)
        ours = {split_key(key)[0] for key in KEYS if self.serves(key)}
        for kind, namespaces in ((WIDGETS, ours), (MAPS, ours), (SECRETS, set(NAMESPACES))):
            stores = (one for one in self.rig.stores() if one.scope.resource == kind)
            assert {one.scope.namespace for one in stores} == namespaces

    def serves(self, key):
        return shard_of(key) in self.served

    @rule(kind=st.sampled_from(KINDS), key=some_keys, keep=often, prompt=flags)
    def foreign_change(self, kind, key, keep, prompt):
        self.cluster.change(kind, key, delete=not keep)
        if prompt:
            self.catch_up(kind)

    @rule(which=picks, count=st.integers(1, 4))
    def watch_delivers(self, which, count):
        store = pick(self.rig.stores(), which)
        for _ in range(count):
            self.feed(store)

    @rule(which=picks)
    def watch_expires(self, which):
        store = pick(self.rig.stores(), which)
        if store not in self.merging:
            self.relist(store)

    def relist(self, store):
        kind, version = store.scope.resource, self.cluster.version
        within = (one for one in self.cluster.listing(kind).values() if is_within(store, one.key))
        listed = {one.key: store.reuse(copy(one)) for one in within}
        for key in filter(self.serves, KEYS) if kind == WIDGETS else ():
            old, new = store.entries.get(key), listed.get(key)
            same = old and new and old.uid == new.uid
            if old and not same:
                self.events[key].append(("DELETED", old.version))
            if new and not (same and old.version == new.version):
                self.events[key].append(("MODIFIED" if same else "ADDED", new.version))
        if kind == SECRETS:
            self.listed_secrets |= {one.version for one in listed.values()}
        finish(self.engine.feed.compress(store.number, list(listed.values()), len(listed)))
        # Not as one of the engine's jobs, so that anything can happen between its steps.
        self.merging[store] = self.engine.feed.merge(store.number, listed, version)
        self.cursors[store] = version

    def feed(self, store):
        """One step of a list, one event, or a bookmark. False when there is nothing more."""
        if store not in self.cursors:
            self.relist(store)
        elif store in self.merging:
            self.justified.update(KEYS)
            with patch("reconciler.core.pacing.jobs.STEP", 1):
                if next(self.merging[store], "ended"):
                    del self.merging[store]
        elif record := self.next_record(store):
            key = record.entry.key
            if record.kind == WIDGETS and self.serves(key):
                self.events[key].append((record.type, record.entry.version))
            if record.author != key and record.kind != SECRETS:
                self.justified.add(key)
            self.cursors[store] = record.entry.version
            self.engine.feed.event(store.number, record.type, copy(record.entry), self.rig.now)
        else:
            self.cursors[store] = self.cluster.version
            self.engine.feed.bookmark(store.number, self.cluster.version)
            return False
        return True

    def next_record(self, store):
        records = self.cluster.after(store.scope.resource, self.cursors[store])
        return next((one for one in records if is_within(store, one.entry.key)), None)

    def catch_up(self, kind=None):
        for store in self.rig.stores():
            while kind in (None, store.scope.resource) and store.subscribers and self.feed(store):
                pass
