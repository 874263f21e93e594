"""An engine with no I/O around it, and objects to feed it."""

import json

from reconciler.core.engine import Engine
from reconciler.core.jobs import finish
from reconciler.objects.entry import Parser
from reconciler.objects.resource import ResourceType, split_key
from reconciler.wire import ControllerSpec, Done, Get, List, WatchSpec

WIDGETS = ResourceType("example.com", "v1", "widgets", "Widget", True)
MAPS = ResourceType("", "v1", "configmaps", "ConfigMap", True)
SECRETS = ResourceType("", "v1", "secrets", "Secret", True)
SERVICES = ResourceType("", "v1", "services", "Service", True)
KINDS = (WIDGETS, MAPS, SECRETS, SERVICES)
PARSERS = {kind: Parser(kind) for kind in KINDS}


def entry(key, version, kind=WIDGETS, *, uid=None, owner=None, body=None, **metadata):
    namespace, name = split_key(key)
    metadata |= {"namespace": namespace, "name": name, "uid": uid or key}
    metadata["resourceVersion"] = str(version)
    if owner:
        reference = {"apiVersion": "example.com/v1", "kind": "Widget", "controller": True}
        metadata["ownerReferences"] = [reference | {"name": owner, "uid": f"ns/{owner}"}]
    return PARSERS[kind].object(json.dumps({"metadata": metadata, **(body or {})}).encode())


def watch(kind, route="none", argument="", **options):
    return WatchSpec(kind=kind.name, route=route, argument=argument, **options)


def controller(*watches, name="main", mode="reconcile", primary=None, **options):
    primary = None if mode == "aggregate" else primary or watch(WIDGETS, "self")
    return ControllerSpec(name=name, mode=mode, primary=primary, watches=watches, **options)


def keys(runs):
    return sorted(run.key for run in runs)


class Rig:
    def __init__(self, *specs, slots=100, **options):
        self.engine = Engine(workers=1, **options)
        self.engine.scheduler.shard(0).slots = slots
        self.engine.declare(specs or [controller()])
        for kind in KINDS:
            self.engine.wiring.bind(kind.name, kind)
        self.report = self.engine.runs.report

    def store(self, kind, **scope):
        return next(
            store
            for store in self.engine.cache.stores_of(kind)
            if all(getattr(store.scope, name) == value for name, value in scope.items())
        )

    def relist(self, kind, version, *entries, **scope):
        store = self.store(kind, **scope)
        listed = {one.key: store.reuse(one) for one in entries}
        finish(self.engine.listed(store, listed, version))

    def sync(self, *widgets):
        """List every store, and return the first runs."""
        for store in list(self.engine.cache.stores.values()):
            listed = widgets if store.scope.resource == WIDGETS else ()
            finish(self.engine.listed(store, {one.key: one for one in listed}, 1))
        return self.start()

    def event(self, kind, event, one, **scope):
        self.engine.event(self.store(kind, **scope), event, one)

    def start(self, at=None):
        if at is not None:
            self.engine.advance(at)
        self.engine.step(dispatch=False)
        while self.engine.triggers.jobs:
            self.engine.step(dispatch=False)
        return [message for _, message in self.engine.step()]

    def end(self, runs, outcome="success", **fields):
        for run in runs:
            self.engine.runs.finish(Done(run.id, outcome, **fields))
        return runs

    def drain(self):
        done = []
        while runs := self.start():
            done += self.end(runs)
        return done

    def get(self, run, kind, key):
        return self.engine.get(run.id, Get(kind, key))

    def list(self, run, kind, **question):
        return finish(self.engine.list_(run.id, List(kind, **question)))
