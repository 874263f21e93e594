"""The benchmark's handlers that burden the dispatcher cost it neither its Lease nor its work."""

import math

import pytest

from harness.benchmark import starvation
from harness.benchmark.bench import Bench
from harness.benchmark.contenders import OURS, prepare
from reconciler.local.control_plane import LocalControlPlane

# Shorter than the default, so that less work outlasts it. A busy machine still renews in time.
RENEW_DEADLINE = 5


@pytest.fixture(scope="module")
def bench():
    """On a control plane of its own, since thousands of objects would slow the other tests."""
    with LocalControlPlane() as plane:
        yield Bench(plane, scale=1)


def assert_endures(bench, load):
    often = "--leader-elect-retry-period=0.5s"
    outcome = starvation.endure(bench, prepare(OURS), load, often, renew_deadline=RENEW_DEADLINE)
    assert outcome.kept_lease, outcome.log
    assert outcome.seconds < math.inf, outcome.log


@pytest.mark.release
def test_the_lease_is_kept_while_many_controllers_refer_across_many_namespaces(bench):
    assert_endures(bench, starvation.referring(bench, namespaces=300))


@pytest.mark.release
def test_the_lease_is_kept_while_many_runs_search_the_cache_at_once(bench):
    # More runs than in the benchmark, on fewer objects: it is their number that holds up the loop.
    assert_endures(bench, starvation.selecting(bench, runs=2000, cached=600))


def test_the_lease_is_kept_while_subprocesses_flood_stderr(bench):
    assert_endures(bench, starvation.shouting(bench, runs=16, lines=65_000))
