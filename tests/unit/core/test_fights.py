"""A key rests while someone keeps undoing its write."""

import pytest

from reconciler.core.reporting.explain import Outside
from reconciler.objects.fights import rest_after
from reconciler.routes import ToOwner
from reconciler.wire import Fought
from unit.core.rig import MAPS, WIDGETS, Rig, controller, entry, watch


def fighting_over(kind, key):
    rig = Rig(controller(watch(MAPS, ToOwner())))
    [run] = rig.sync(entry("ns/a", 1))
    rig.engine.report(Fought(run.id, kind, key, "data.x", "other", 8))
    rig.event(MAPS, "ADDED", entry("ns/child", 2, MAPS, owner="a"))  # It comes during the run.
    rig.end([run])
    return rig


def test_the_rest_doubles_up_to_a_minute():
    assert [rest_after(repairs) for repairs in (5, 6, 10, 11, 10**6)] == [1, 2, 32, 60, 60]


def test_a_change_waits_for_the_end_of_the_rest_and_explain_says_why():
    rig = fighting_over(MAPS, "ns/child")
    told = rig.engine.explain("main", "ns/a", Outside(rig.now, False, False, {}, str))
    assert "it rests, since someone keeps undoing" in told.verdict[1]
    assert dict(told.facts)["Fight"].startswith("The field manager other keeps undoing data.x")
    assert not rig.start(7.9)
    assert rig.end(rig.start(8))
    rig.event(MAPS, "MODIFIED", entry("ns/child", 3, MAPS, owner="a"))
    assert rig.end(rig.start())
    rig.start(200)
    assert not rig.engine.controllers()[0].fights


@pytest.mark.parametrize(("kind", "key", "runs"), [(MAPS, "ns/child", 1), (WIDGETS, "ns/a", 0)])
def test_an_edit_of_its_own_object_ends_the_rest_unless_that_is_fought_over(kind, key, runs):
    rig = fighting_over(kind, key)
    rig.event(WIDGETS, "MODIFIED", entry("ns/a", 3, labels={"edited": "yes"}))
    assert len(rig.start(1)) == runs
