"""An engine with no I/O around it, and objects to feed it."""

import json

from reconciler.core.engine import Engine
from reconciler.core.instructions import LogLine, Reply, StartRun, StopRun
from reconciler.core.pacing.jobs import finish
from reconciler.declared import ControllerSpec, WatchSpec
from reconciler.objects.entry import Parser
from reconciler.objects.resource import ResourceType, split_key
from reconciler.routes import ToItself, ToNothing
from reconciler.wire import Done, Get, List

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


def watch(kind, route=None, **options):
    return WatchSpec(kind=kind.name, route=route or ToNothing(), **options)


def controller(*watches, name="main", mode="reconcile", primary=None, **options):
    primary = None if mode == "aggregate" else primary or watch(WIDGETS, ToItself())
    return ControllerSpec(name=name, mode=mode, primary=primary, watches=watches, **options)


def keys(runs):
    return sorted(run.key for run in runs)


class Rig:
    """Commands go through the engine's door. Tests of its parts may also look at those."""

    def __init__(self, *specs, slots=100, **options):
        self.engine = Engine(workers=1, **options)
        self.parts, self.wiring = self.engine.insides()
        self.now = 0
        self.warnings = []
        self.seats = {}  # Of each run.
        self.asked_to_stop = set()
        self.report = self.engine.report
        self.engine.set_slots(0, slots)
        self.declare(*specs or [controller()])
        for kind in KINDS:
            self.parts.declared.bind(kind.name, kind)

    def declare(self, *specs, hook_reads=None):
        self.engine.declare(specs, "default", self.now, hook_reads)

    def step(self, start_runs=False):
        instructions = self.engine.step(self.now, start_runs=start_runs)
        lines = (one for one in instructions if isinstance(one, LogLine))
        self.warnings += [line.text for line in lines if line.is_warning]
        self.asked_to_stop |= {one.run for one in instructions if isinstance(one, StopRun)}
        return instructions

    def finish_jobs(self):
        instructions = self.step()
        while self.parts.jobs.waiting:
            instructions += self.step()
        return instructions

    def stores(self):
        parts = self.parts
        while parts.demand.opened_or_closed or parts.jobs.is_busy_with(parts.declared):
            self.step()  # A watch exists once the engine has asked for it.
        return list(self.parts.cache.stores.values())

    def store(self, kind, **scope):
        return next(
            store
            for store in self.stores()
            if store.resource_id == kind.id
            and all(getattr(store.scope, name) == value for name, value in scope.items())
        )

    def merge(self, store, version, entries):
        """All at once, and with no other job in between."""
        kept = self.engine.feed.kept_of(store.number, list(entries))
        finish(self.engine.feed.merge(store.number, kept, version))

    def relist(self, kind, version, *entries, **scope):
        self.merge(self.store(kind, **scope), version, entries)

    def sync(self, *widgets):
        """List every store, and return the first runs."""
        for store in self.stores():
            listed = widgets if store.scope.resource.name == WIDGETS.name else ()
            self.engine.feed.listed(store.number, {one.key: one for one in listed}, 1, self.now)
        return self.start()

    def event(self, kind, event, one, **scope):
        self.engine.feed.event(self.store(kind, **scope).number, event, one, self.now)

    def start(self, at=None):
        self.now = self.now if at is None else at
        self.finish_jobs()
        instructions = self.step(start_runs=True)
        while self.engine.next_step_at() <= self.now:
            instructions += self.step(start_runs=True)
        started = [one for one in instructions if isinstance(one, StartRun)]
        self.seats |= {one.message.id: one.seat for one in started}
        return [one.message for one in started]

    def end(self, runs, outcome="success", **fields):
        for run in runs:
            self.engine.finish(Done(run.id, outcome, **fields), self.now)
        return runs

    def drain(self):
        done = []
        while runs := self.start():
            done += self.end(runs)
        return done

    def get(self, run, kind, key):
        return self.engine.get(run.id, Get(kind, key))

    def begin_list(self, run, kind, **question):
        self.engine.list_(run.id, List(kind, **question), worker=1, number=1)
        self.parts.jobs.step()

    def answer(self):
        """To the list that was begun, put together from its chunks."""
        *chunks, last = [one.answer for one in self.finish_jobs() if isinstance(one, Reply)]
        assert all(chunk.more for chunk in chunks) and not last.more
        last.entries = [one for chunk in (*chunks, last) for one in chunk.entries]
        return last

    def list(self, run, kind, **question):
        self.begin_list(run, kind, **question)
        return self.answer()
