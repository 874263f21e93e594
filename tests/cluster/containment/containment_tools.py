"""An operator that misbehaves as each widget's spec says, and ways to watch it."""

from support.objects import widget
from support.order import assert_runs_in_order

from reconciler.testing import eventually

# `spec.do` is a statement, run between the records of the run's beginning and its end.
OBEDIENT = """
    import ctypes, os, resource, signal, subprocess, sys, threading, time

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    VERSION = "first"
    kept = []

    def wait_for_ever(ctx):
        ctx.stopping.wait()
        record(at="stopping", name=ctx.key.split("/")[1])
        threading.Event().wait()

    @app.reconcile("widgets")
    def widgets(obj, ctx):
        spec, began = obj["spec"], time.monotonic()
        facts = dict(name=obj["metadata"]["name"], size=spec.get("size"), attempt=ctx.attempt)
        record(at="begin", began=began, **facts)
        exec(spec.get("do", ""))
        record(at="end", began=began, version=VERSION, **facts)
"""


def create(kube, name, do="", size=0):
    kube.create(widget(name, {"do": do, "size": size}))


def create_many(kube, count, do=""):
    names = [f"w{number}" for number in range(count)]
    for name in names:
        create(kube, name, do)
    return names


def edit(kube, names, **spec):
    for name in names:
        kube.patch("widgets", name, {"spec": spec})


def converge(lab, names, **fields):
    """Wait until each of them has ended a run with these values."""
    __tracebackhide__ = True

    def none_is_missing():
        assert not set(names) - {run["name"] for run in lab.records(at="end", **fields)}
        return True

    eventually(none_is_missing, timeout=90)


def assert_in_order(lab, names):
    """No run saw an older object than the one before, or ended after the next had begun."""
    for name in names:
        assert_runs_in_order(lab.records(name=name))
