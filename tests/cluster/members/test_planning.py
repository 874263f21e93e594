"""A plan does not reach members. It must say so, and never pass their children off as unchanged."""

import json

import pytest
from support.objects import widget

from cluster.members.hub import HEAD, SPREAD, sizes

BESIDE = """
    @app.reconcile("widgets", owns=["secrets"], plan=True)
    def at_home(obj, ctx):
        ctx.apply({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "new"}})
        ctx.prune()
"""
MOVED_HOME = """
    @app.reconcile("widgets", owns=[Watch("configmaps", anywhere=True)], ready="Ready", plan=True)
    def spread(obj, ctx):
        ctx.apply(config("w", dict(size="1")))
        ctx.prune()
"""


@pytest.fixture
def plan_beside(plan, lab, start, kube, members, monkeypatch):
    """Plans a new version, beside a running one that has a child in a member."""
    members.add("east")
    kube.create(widget("w", {"size": 1}))
    start(SPREAD).settle()
    monkeypatch.setenv("HUB", kube.namespace)

    def state():
        return [kube.list("widgets"), kube.list("configmaps"), members.east.list("configmaps")]

    def run(source):
        before = state()
        ended = plan(lab.write(HEAD + source, "new.py"), "--json", cwd=lab.directory)
        assert state() == before and sizes(members.east) == {"w": "1"}
        return ended.returncode, json.loads(ended.stdout)

    return run


def test_a_controller_with_members_is_left_out_and_its_sibling_is_planned(plan_beside):
    status, result = plan_beside(
        SPREAD.replace('ready="Ready"', 'ready="Ready", plan=True') + BESIDE
    )
    assert (status, result["left_out"]) == (0, {"spread": "A plan does not reach member clusters."})
    [key] = result["keys"]
    assert [(it["action"], it["resource"]) for it in key["changes"]] == [("create", "secrets")]


def test_a_key_fails_if_it_would_prune_what_an_earlier_version_left_in_a_member(plan_beside):
    status, result = plan_beside(MOVED_HOME)
    [key] = result["keys"]
    assert (status, key["outcome"]) == (1, "failed")
    assert key["message"].startswith("A plan does not reach member clusters. (at new.py:")
