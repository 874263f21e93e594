"""The guides' handlers do what their pages say, on a fake context."""

import asyncio
import hashlib
import json
import logging
import socket
from unittest import mock

import prometheus_client
import pytest
import urllib3
from support.manual import Examples, service, shown_tests
from support.objects import core_object, custom_object

from reconciler import Conflict, Deny, Event, ObjectMeta, Permanent, Requeue
from reconciler.api.operator import registry_of
from reconciler.testing import FakeAsyncContext, FakeContext, review


@pytest.fixture
def examples(tmp_path, monkeypatch, caplog):
    caplog.set_level(logging.INFO)
    return Examples(tmp_path, monkeypatch)


def run(handler, obj, **options):
    ctx = FakeContext(obj, **options)
    assert handler(ctx.object, ctx) is None
    return ctx


def deployment(replicas, **metadata):
    spec = {"replicas": replicas, "selector": {"matchLabels": {"app": "web"}}}
    return core_object("Deployment", "web", metadata, spec=spec) | {"apiVersion": "apps/v1"}


def pod(name, node):
    return core_object("Pod", name, spec={"nodeName": node})


@pytest.mark.parametrize(("file", "name"), shown_tests(with_fixtures=False))
def test_a_test_that_a_guide_shows_passes(examples, file, name):
    getattr(examples.load(file), name)()


def test_only_a_service_without_a_team_is_labelled(examples):
    label_team = examples.load("teams.py").label_team
    labelled = run(label_team, service("web")).get("services", "web")
    assert labelled["metadata"]["labels"] == {"team": "unassigned"}
    assert not run(label_team, service("web", labels={"team": "shop"})).writes


def test_a_node_counts_only_its_own_pods(examples):
    pods = [pod("one", "a"), pod("two", "a"), pod("three", "b")]
    ctx = run(examples.load("census.py").count_pods, core_object("Node", "a"), objects=pods)
    assert ctx.get("nodes", "a")["metadata"]["annotations"] == {"example.com/pods": "2"}


def test_pausing_notes_the_replicas_unless_they_changed_meanwhile(examples):
    pause = examples.load("pause.py").pause
    paused = run(pause, deployment(3)).get("deployments", "web")
    assert paused["spec"]["replicas"] == 0
    assert paused["metadata"]["annotations"] == {"example.com/replicas-before": "3"}

    ctx = FakeContext(deployment(3))
    ctx.patch(ctx.object, {"spec": {"replicas": 5}})
    with pytest.raises(Conflict):
        pause(ctx.object, ctx)


def test_a_login_reports_whether_its_secret_exists(examples):
    logins = examples.load("logins.py")
    login = logins.Login(
        metadata=ObjectMeta(name="db"),
        spec=logins.LoginSpec(secret_name="db"),
        status=logins.LoginStatus(keys=["old"]),
    )
    missing = run(logins.login, login)
    assert "keys" not in missing.status
    assert missing.conditions["Ready"]["status"] == "False"
    assert missing.events == [("SecretMissing", "There is no Secret db.", True)]

    found = run(logins.login, login, objects=[core_object("Secret", "db", data={"user": "YQ=="})])
    assert (found.status["keys"], found.conditions["Ready"]["status"]) == (["user"], "True")


def test_a_host_fails_for_good_waits_or_resolves(examples, monkeypatch):
    resolve = examples.load("hosts.py").resolve
    lookup = mock.Mock(side_effect=[socket.gaierror(), "192.0.2.1"])
    monkeypatch.setattr(socket, "gethostbyname", lookup)
    with pytest.raises(Permanent):
        run(resolve, core_object("ConfigMap", "db"))

    ctx = FakeContext(core_object("ConfigMap", "db", data={"host": "db.example.com"}))
    assert resolve(ctx.object, ctx) == Requeue(after=30)
    assert resolve(ctx.object, ctx) is None
    assert ctx.get("configmaps", "db")["data"]["address"] == "192.0.2.1"


def test_the_handler_sends_its_request_through_the_lifespans_pool(examples, monkeypatch):
    notifier = examples.load("notifier.py")
    monkeypatch.setenv("INVENTORY_URL", "http://127.0.0.1:1")
    lifespan = notifier.connections()
    pool = next(lifespan)
    pool.urlopen = mock.Mock(side_effect=[urllib3.HTTPResponse(status=n) for n in (200, 503)])
    run(notifier.register, service("web"), state=pool)
    assert pool.urlopen.call_args.args == ("PUT", "/services/default/web")
    assert json.loads(pool.urlopen.call_args.kwargs["body"]) == service("web")["spec"]
    with pytest.raises(RuntimeError, match="503"):
        run(notifier.register, service("web"), state=pool)
    assert next(lifespan, "ended") == "ended"


def test_the_async_handler_makes_both_copies(examples):
    ctx = FakeAsyncContext(core_object("ConfigMap", "menu", data={"soup": "leek"}))
    asyncio.run(examples.load("copies.py").copy(ctx.object, ctx))
    copies = asyncio.run(ctx.children("configmaps"))
    assert {one["metadata"]["name"]: one["data"] for one in copies} == {
        "menu-blue": {"soup": "leek"},
        "menu-green": {"soup": "leek"},
    }


def test_typed_handlers_get_instances_and_only_our_own_kind_has_a_crd(examples, caplog):
    shops = examples.load("shops.py")
    spec = shops.ShopSpec(host_name="example.com")
    ctx = run(shops.shop, shops.Shop(metadata=ObjectMeta(name="books"), spec=spec))
    assert ctx.status["url"] == "https://example.com"

    ctx = FakeContext(deployment(3))
    shops.size(ctx.get(shops.Deployment, "web"), ctx)
    assert "It wants 3 replicas." in caplog.text
    assert [crd["spec"]["names"]["kind"] for crd in registry_of(shops.app).crds()] == [
        "Shop",
        "Till",
    ]
    assert not registry_of(shops.app).warnings()

    ctx = FakeContext(objects=[custom_object("Stall", "a", {"goods": "figs"})], key="all")
    assert ctx.get(shops.Stall, "a", "default").spec.goods == ["figs"]


def test_a_report_counts_the_pods_of_its_namespace(examples, caplog):
    report = examples.load("reports.py").report
    elsewhere = core_object("Pod", "two", {"namespace": "shop"})
    run(report, core_object("Namespace", "default"), objects=[pod("one", "a"), elsewhere])
    assert "Pods: 1" in caplog.text


def test_a_check_is_counted(examples):
    counting, registry = examples.load("counting.py"), prometheus_client.REGISTRY
    try:
        run(counting.check, service("web"))
        assert registry.get_sample_value("services_checked_total", {"type": "ClusterIP"}) == 1
    finally:
        registry.unregister(counting.CHECKED)


def test_a_handler_that_is_asked_to_stop_leaves_the_rest_for_later(examples, caplog):
    digest = examples.load("digests.py").digest
    ctx = run(digest, core_object("ConfigMap", "menu", data={"soup": "leek"}))
    assert hashlib.sha256(b"leek").hexdigest() in caplog.text
    ctx.stopping.set()
    assert digest(ctx.object, ctx) == Requeue()


def test_the_operator_from_kopf_makes_its_child_and_says_goodbye(examples, caplog):
    greetings = examples.load("greetings.py")
    greeting = core_object("Greeting", "hi", spec={"text": "Hi"}) | {"apiVersion": "example.com/v1"}
    ctx = run(greetings.greet, greeting)
    assert ctx.get("configmaps", ctx.status["configMap"])["data"] == {"text": "Hi"}
    with pytest.raises(Permanent):
        run(greetings.greet, greeting | {"spec": {}})
    run(greetings.farewell, greeting)
    assert "Goodbye." in caplog.text


def test_the_operator_from_controller_runtime_makes_its_budget(examples):
    ctx = run(examples.load("budgets.py").budget, deployment(3))
    (budget,) = ctx.children("poddisruptionbudgets.policy")
    assert budget["spec"]["selector"] == {"matchLabels": {"app": "web"}}


def test_the_handlers_of_the_api_reference_do_what_it_says(examples, caplog):
    notes = examples.load("notes.py")
    note = core_object("ConfigMap", "a", {"labels": {"note": ""}}, data={"signer": "ada"})
    for handler in (notes.count_lines, notes.greet, notes.check_signer, notes.require_text):
        run(handler, note, state=next(notes.settings()))
    assert "1 notes lack their signer." in caplog.text
    assert run(notes.split, note).get("secrets", "a-signer")
    assert run(notes.report, service("web")).conditions["Ready"]["status"] == "True"
    assert run(notes.follow_template, note).enqueued == [("count_lines", "default/a")]
    assert notes.wait_for_author(note, FakeContext(note)) == Requeue(after=60)
    asyncio.run(notes.compare(note, FakeAsyncContext(note)))
    notes.audit(Event("DELETED", note), FakeContext(note))
    assert "2 drafts are missing." in caplog.text and "default/a was deleted." in caplog.text
    notes.sign(request := review(note), FakeContext())
    assert request.object["data"]["author"] == "admin"
    with pytest.raises(Deny):
        notes.keep_pinned(review(note | {"data": {"pinned": ""}}), FakeContext())
