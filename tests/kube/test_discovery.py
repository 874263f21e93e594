import asyncio
import contextlib
import json

import msgspec
import pytest
from loopback import Scripted, admin_access, answer

from reconciler.errors import ApiError
from reconciler.kube.async_client import AsyncClient
from reconciler.kube.discovery import (
    AmbiguousKind,
    Catalog,
    Entry,
    UnknownKind,
    discover,
    discover_sync,
)
from reconciler.kube.http import Response
from reconciler.kube.resource import ResourceType
from reconciler.kube.sync_client import SyncClient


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
    catalog = Catalog(Entry(ResourceType(g, "v1", "dbs", "DB", True)) for g in ("a.io", "b.io"))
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
