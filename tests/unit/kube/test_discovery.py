"""Discovery documents that a healthy API server does not send."""

import json

import pytest
from support.clients import catalog_of
from support.loopback import Scripted, answer

from reconciler.errors import ApiError
from reconciler.kube.sync_client import SyncClient
from reconciler.objects.catalog import AmbiguousKind, Catalog, ServedKind, UnknownKind
from reconciler.objects.resource import ResourceType


def test_a_name_in_several_groups_must_be_qualified():
    catalog = Catalog(
        ServedKind(ResourceType(g, "v1", "dbs", "DB", True)) for g in ("a.io", "b.io")
    )
    with pytest.raises(AmbiguousKind, match=r"dbs\.a\.io, dbs\.b\.io"):
        catalog.resolve("DB")
    assert catalog.resolve("DB.b.io").group == "b.io"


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
