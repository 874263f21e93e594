"""Watch streams and changing credentials, on the real API server."""

import pytest
import uvloop
from support.clients import read_stream
from support.loopback import admin_access, certificate_access

from reconciler.errors import ApiError
from reconciler.kube.async_client import AsyncClient
from reconciler.kube.http import Request


def test_a_watch_outlives_new_credentials_and_has_no_line_limit(control_plane, kube):
    request = Request("GET", f"/api/v1/namespaces/{kube.namespace}/configmaps", {"watch": "1"})
    big = {"metadata": {"name": "big"}, "data": {"text": "x" * 900_000}}

    async def watch():
        client = AsyncClient(admin_access(control_plane))
        async with client, client.stream(request) as chunks:
            client.use(certificate_access(control_plane))
            kube.create({"apiVersion": "v1", "kind": "ConfigMap", **big})
            received = b""
            while not received.endswith(b"\n"):
                received += await anext(chunks)
            return received

    assert big["data"]["text"].encode() in uvloop.run(watch())


def test_a_401_renews_the_credentials_before_it_is_raised(control_plane):
    async def refresh(rejected):
        return admin_access(control_plane)

    client = AsyncClient(admin_access(control_plane, authorization="Bearer stale"), refresh)
    with pytest.raises(ApiError, match="has not expired"):
        read_stream(client)
    assert client.access == admin_access(control_plane)
