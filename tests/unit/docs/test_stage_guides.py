"""Examples of the guides to stages, recreating, pausing, optional kinds, settings and parts."""

import sys

import pytest
from support.manual import Examples, service
from support.objects import config_map, crd, custom_object

from reconciler import Waiting
from reconciler.testing import FakeContext


@pytest.fixture
def examples(tmp_path, monkeypatch):
    return Examples(tmp_path, monkeypatch)


def test_stages(examples):
    shown = examples.load("stages.py")
    ctx = FakeContext(custom_object("Shop", "blog", {"image": "shop:1"}))
    for kind in ("deployments", "jobs"):
        with pytest.raises(Waiting):
            ctx.run(shown.app, shown.shop)
        ctx.make_ready(*ctx.children(kind))
    ctx.run(shown.app, shown.shop)
    assert ctx.conditions["Ready"]["status"] == "True"
    assert [write.kind for write in ctx.writes].count("Secret") == 1


def test_immutable_fields(examples):
    shown = examples.load("migrations.py")
    ctx = FakeContext(config_map("a", {"image": "one"}, labels={"migration": ""}))
    ctx.run(shown.app, shown.migration)
    assert ctx.children("jobs")


def test_pausing(examples):
    shown = examples.load("pausing.py")
    for annotations, children in (({"shops/paused": "true"}, 0), ({}, 1)):
        ctx = FakeContext(custom_object("Shop", "blog", annotations=annotations))
        ctx.run(shown.app, shown.shop)
        assert len(ctx.children("configmaps")) == children


def test_optional_kinds(examples):
    shown = examples.load("monitors.py")
    for crds in ([], [crd("ServiceMonitor", group="monitoring.coreos.com")]):
        ctx = FakeContext(service("a", labels={"monitored": ""}), objects=crds)
        ctx.run(shown.app, shown.monitor)
        assert len(ctx.writes) == len(crds)


def test_settings(examples):
    shown = examples.load("settings.py")
    ctx = FakeContext(
        custom_object("Shop", "blog"), objects=[config_map("shops", {"image": "new"})]
    )
    ctx.run(shown.app, shown.shop)
    assert ctx.status["image"] == "new"


def test_tracking_a_list(examples):
    shown = examples.load("counter.py")
    ctx = FakeContext(
        custom_object("Count", "a", {"kind": "configmaps"}), objects=[config_map("a")]
    )
    ctx.run(shown.app, shown.count)
    assert (ctx.status, ctx.tracked) == ({"objects": 1}, [("ConfigMap", "default/*")])


def test_planning(examples):
    shown = examples.load("banners.py")
    ctx = FakeContext(config_map("a", {"text": "hi"}, labels={"banner": ""}), dry_run=True)
    ctx.run(shown.app, shown.banner)
    assert ctx.get("configmaps", "a-page")["data"]["text"] == "HI"
    assert ctx.dry_run


def test_tracing(examples):
    shown = examples.load("traced.py")
    ctx = FakeContext(config_map("a", {"text": "hi"}, labels={"traced": ""}))
    ctx.run(shown.app, shown.stamp)
    assert ctx.object["metadata"]["labels"]["size"] == "1"


def test_clusters(examples):
    shown, members = examples.load("spread.py"), {"east": {"env": "prod"}, "west": {}}
    ctx = FakeContext(config_map("a", {"x": "1"}, labels={"spread": ""}), members=members)
    ctx.run(shown.app, shown.spread)
    assert [len(one.list("configmaps")) for one in ctx.clusters(shown.members)] == [1, 0]
    team = {
        "apiVersion": "v1",
        "kind": "Namespace",
        "metadata": {"name": "a", "labels": {"team": ""}},
    }
    ctx = FakeContext(team, objects=[config_map("sizes", {"pods": "5"})])
    ctx.run(shown.app, shown.baseline)
    assert ctx.get("resourcequotas", "baseline", "a")["spec"] == {"hard": {"pods": "5"}}


def test_parts(examples):
    first = examples.load("notices.py")
    app, ctx = examples.load("board.py").app, FakeContext(config_map("a", labels={"notice": ""}))
    ctx.run(app, sys.modules[first.__name__].announce)
    assert [event.reason for event in ctx.events] == ["Posted"]
