import asyncio
import contextlib
import json

import msgspec
import pytest
from support.loopback import Scripted, admin_access, answer

from reconciler.errors import ApiError
from reconciler.kube.async_client import AsyncClient
from reconciler.kube.discovery import discover, discover_sync
from reconciler.kube.http import Response
from reconciler.kube.sync_client import SyncClient
from reconciler.objects.catalog import AmbiguousKind, Catalog, ServedKind, UnknownKind
from reconciler.objects.resource import ResourceType


def catalog_of(client):
    with contextlib.closing(client):
        return discover_sync(client)


@pytest.fixture(scope="module")
def catalog(control_plane):
    return catalog_of(SyncClient(admin_access(control_plane)))


@pytest.mark.parametrize(
    ("spellings", "path"),
    [
        ("pods pod Pod PODS po Pod.v1. pods.", "/api/v1/pods"),
        ("deploy deployments.apps Deployment.v1.apps deploy.apps", "/apis/apps/v1/deployments"),
        ("events ev Event.v1.", "/api/v1/events"),
        ("events.events.k8s.io events.events", "/apis/events.k8s.io/v1/events"),
        ("hpa", "/apis/autoscaling/v2/horizontalpodautoscalers"),
        ("hpa.v1.autoscaling", "/apis/autoscaling/v1/horizontalpodautoscalers"),
    ],
)
def test_every_spelling_resolves(catalog, spellings, path):
    assert {catalog.resolve(spelling).path() for spelling in spellings.split()} == {path}


def test_scope_and_status_are_known(catalog):
    assert catalog.resolve("no") == ResourceType("", "v1", "nodes", "Node", False, True)
    assert catalog.resolve("cm") == ResourceType("", "v1", "configmaps", "ConfigMap", True, False)


@pytest.mark.parametrize(
    ("spelling", "hint"),
    [
        ("deploymnets", "'deployments.apps'"),
        ("Deployment.v1.", "'deployments.v1.apps'"),
        ("deployments.v9.apps", "'deployments.v1.apps'"),
        ("", "Check the spelling"),
    ],
)
def test_an_unknown_kind_comes_with_the_closest_names(catalog, spelling, hint):
    with pytest.raises(UnknownKind, match=hint):
        catalog.resolve(spelling)


def test_a_name_in_several_groups_must_be_qualified():
    catalog = Catalog(
        ServedKind(ResourceType(g, "v1", "dbs", "DB", True)) for g in ("a.io", "b.io")
    )
    with pytest.raises(AmbiguousKind, match=r"dbs\.a\.io, dbs\.b\.io"):
        catalog.resolve("DB")
    assert catalog.resolve("DB.b.io").group == "b.io"


def test_async_discovery_finds_the_same(control_plane):
    async def find():
        async with AsyncClient(admin_access(control_plane)) as client:
            return await discover(client)

    expected = catalog_of(SyncClient(admin_access(control_plane)))
    assert asyncio.run(find()).resolve("deploy") == expected.resolve("deploy")


def test_legacy_discovery_agrees_and_survives_a_failing_group(control_plane, catalog):
    class OldServer(SyncClient):
        def send(self, request, retry=True):
            if request.path == "/apis/batch/v1":
                return Response(503, b"")
            return super().send(msgspec.structs.replace(request, accept="application/json"))

    legacy = catalog_of(OldServer(admin_access(control_plane)))
    for spelling in ("po", "hpa", "deployment", "crd", "cm"):
        assert legacy.resolve(spelling) == catalog.resolve(spelling)
    with pytest.raises(UnknownKind, match="did not answer: batch/v1"):
        legacy.resolve("jobs")


def test_a_stale_group_is_reported_and_the_rest_kept():
    resources = [{"resource": "dbs", "responseKind": {"kind": "DB"}, "scope": "Cluster"}]
    versions = [{"version": "v2", "freshness": "Stale"}, {"version": "v1", "resources": resources}]
    empty = {"kind": "APIGroupDiscoveryList"}
    groups = empty | {"items": [{"metadata": {"name": "a.io"}, "versions": versions}]}
    with Scripted(*(answer(body=json.dumps(each).encode()) for each in (empty, groups))) as server:
        catalog = catalog_of(SyncClient(server.access))
    assert (catalog.resolve("db").version, catalog.unavailable) == ("v1", ("a.io/v2",))


def test_another_kind_of_server_is_called_that():
    with Scripted(answer(body=b"<html>")) as server, pytest.raises(ApiError, match="not from a K"):
        catalog_of(SyncClient(server.access))


def aggregated(*resources, freshness="Current"):
    version = {"version": "v1", "freshness": freshness, "resources": resources}
    empty = {"kind": "APIGroupDiscoveryList"}
    groups = empty | {"items": [{"metadata": {"name": "a.io"}, "versions": [version]}]}
    with Scripted(*(answer(body=json.dumps(each).encode()) for each in (empty, groups))) as server:
        return catalog_of(SyncClient(server.access))


def served(plural, kind, verbs=("get", "list", "watch", "patch")):
    return {"resource": plural, "responseKind": {"kind": kind}, "verbs": verbs}


def test_of_two_resources_of_one_kind_the_one_that_can_be_watched_and_patched_is_meant():
    catalog = aggregated(
        served("processedtemplates", "Template", ["create"]), served("templates", "Template")
    )
    for spelling in ("Template.v1.a.io", "template", "templates.a.io"):
        assert catalog.resolve(spelling).plural == "templates"
    assert not catalog.resolve("processedtemplates").can_watch


def test_a_kind_that_is_spelled_like_anothers_plural_is_told_from_it():
    catalog = aggregated(served("settings", "Setting"), served("settingses", "Settings"))
    assert catalog.resolve("Settings.v1.a.io").plural == "settingses"
    assert catalog.resolve("settings.a.io").kind == "Setting"


def test_a_group_that_does_not_answer_keeps_the_kinds_that_it_had():
    earlier = aggregated(served("dbs", "DB"))
    assert aggregated(freshness="Stale").completed_from(earlier).resolve("db").kind == "DB"
    with pytest.raises(UnknownKind):
        aggregated().completed_from(earlier).resolve("db")


def test_a_malformed_document_is_the_servers_fault():
    with pytest.raises(ApiError, match="unreadable: /apis is not in the form of discovery"):
        aggregated({"responseKind": {"kind": "DB"}})
