"""A run waits for one that computes, and for no other."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.cpu import burn
from reconciler.workers import stagger
from reconciler.workers.stagger import Stagger


@pytest.fixture
def turns(monkeypatch):
    """Of a controller whose runs have been computing. Only the GIL or an end lets a run go on."""
    monkeypatch.setattr(stagger, "LONGEST_WAIT", 600)
    made = Stagger()
    for _ in range(2):
        made.call(lambda: burn(2 * stagger.SWITCH_INTERVAL), None)
    return made


def overlaps(turns, first, timeout=None):
    """Whether a second run starts before the first has ended. `first` is told when it has."""
    began, second_began = threading.Event(), threading.Event()

    def run_first():
        began.set()
        first(second_began)
        return second_began.is_set()

    with ThreadPoolExecutor(1) as thread:
        result = thread.submit(turns.call, run_first, timeout)
        began.wait()
        turns.call(second_began.set, timeout)
        return result.result(timeout=60)


@pytest.fixture
def gil_seems_held(monkeypatch):
    """On a busy machine, a thread that computes may be off its core and leave the GIL free."""
    monkeypatch.setattr(stagger, "PROBE_SECONDS", 2 * stagger.SWITCH_INTERVAL)


def test_a_run_waits_for_one_that_computes(turns, gil_seems_held):
    assert not overlaps(turns, lambda _: burn(0.05))


def test_it_does_not_wait_for_one_that_waits(turns):
    assert overlaps(turns, lambda second_began: second_began.wait(30))


def test_it_spends_little_of_its_timeout_behind_one_that_never_ends(turns, gil_seems_held):
    def spin(second_began):
        while not second_began.is_set():
            pass

    assert overlaps(turns, spin, timeout=0.5)
