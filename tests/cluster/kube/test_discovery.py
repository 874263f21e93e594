"""The kinds that a real API server serves, under each of their spellings."""

import msgspec
import pytest
from support.clients import catalog_of
from support.loopback import admin_access

from reconciler.kube.http import Response
from reconciler.kube.sync_client import SyncClient
from reconciler.objects.catalog import UnknownKind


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
