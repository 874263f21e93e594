"""What both clients promise about TLS and credentials, on the real API server."""

import asyncio
import contextlib
import json
import ssl

import pytest
import uvloop
from support.clients import GET, PUT, failure_of
from support.loopback import (
    Scripted,
    admin_access,
    answer,
    certificate_access,
    hang_up,
    in_turn,
    tunnel,
)

from reconciler.kube.async_client import AsyncClient
from reconciler.kube.http import Request
from reconciler.kube.sync_client import SyncClient

WHO_AM_I = Request("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", body=b"{}")


def user_of(client):
    return json.loads(client.send(WHO_AM_I).body)["status"]["userInfo"]["username"]


def test_use_swaps_the_tls_identity(connect, control_plane):
    client = connect(certificate_access(control_plane))
    assert user_of(client) == "certificate-admin"
    client.use(admin_access(control_plane))
    assert user_of(client) == "admin"


def test_a_401_is_retried_with_fresh_credentials(connect, control_plane):
    stale = admin_access(control_plane, authorization="Bearer stale")
    rejected, observed = [], []

    def refresh(access):
        rejected.append(access)
        return admin_access(control_plane)

    client = connect(stale, refresh, lambda *attempt: observed.append(attempt))
    assert user_of(client) == "admin"
    assert rejected == [stale]
    assert observed == [("POST", 401), ("POST", 201)]


def test_without_retries_a_401_is_repeated_only_if_the_credentials_changed(connect, control_plane):
    stale = admin_access(control_plane, authorization="Bearer stale")
    assert connect(stale, lambda access: admin_access(control_plane)).send(GET, retry=False).ok
    observed = []
    client = connect(stale, lambda access: access, lambda *attempt: observed.append(attempt))
    assert (client.send(GET, retry=False).status, len(observed)) == (401, 1)


def test_the_certificate_is_checked_against_the_ca_and_the_server_name(connect, control_plane):
    for name in ("kubernetes", "kubernetes."):
        assert connect(admin_access(control_plane, tls_server_name=name)).send(GET).ok
    assert connect(admin_access(control_plane, ca_file=None, verify_tls=False)).send(GET).ok
    for change in ({"tls_server_name": "other.test"}, {"ca_file": None}):
        failure = failure_of(connect(admin_access(control_plane, **change)), PUT)
        assert f"{control_plane.server}: its TLS certificate is not trusted" in str(failure)
        assert not failure.sent


def test_an_oversized_body_gets_the_servers_answer(control_plane):
    request = Request("POST", "/api/v1/namespaces/default/configmaps", body=b" " * 20_000_000)
    with contextlib.closing(SyncClient(admin_access(control_plane))) as client:
        assert client.send(request).status == 413


@pytest.mark.parametrize("secure", [False, True], ids=["http-proxy", "https-proxy"])
def test_a_proxy_tunnels_with_its_password(connect, control_plane, secure):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(control_plane.ca_file, control_plane.ca_file.with_suffix(".key"))
    with Scripted(tunnel, tls=tls if secure else None) as proxy:
        url = proxy.url.replace("//", "//me:p%40ss@")
        client = connect(admin_access(control_plane, proxy=url, tls_server_name="kubernetes"))
        assert user_of(client) == "admin"
    assert proxy.seen[0].headers["Proxy-Authorization"] == "Basic bWU6cEBzcw=="
    assert "Authorization" not in proxy.seen[0].headers


def test_a_large_answer_is_whole_though_the_server_hangs_up_right_after_it(control_plane):
    async def sizes(access):
        async with AsyncClient(access) as client:
            return {len((await client.send(GET, retry=False)).body) for _ in range(10)}

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(control_plane.ca_file, control_plane.ca_file.with_suffix(".key"))
    act = in_turn(answer(body=b"x" * 4_000_000, Connection="close"), hang_up)
    with Scripted(act, tls=tls) as server:
        assert uvloop.run(sizes(admin_access(control_plane, server=server.url))) == {4_000_000}


def test_a_numeric_address_needs_none_of_the_threads_that_handlers_use(control_plane):
    async def status():
        await asyncio.get_running_loop().shutdown_default_executor()
        async with AsyncClient(admin_access(control_plane)) as client:
            return (await client.send(GET)).status

    assert asyncio.run(status()) == 200
