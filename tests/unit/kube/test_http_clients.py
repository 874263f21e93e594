"""What both clients promise."""

import contextlib
import gzip
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.clients import GET, PUT, failure_of
from support.loopback import Scripted, answer, hang_up, in_turn, stall

from reconciler.kube.access import Access
from reconciler.kube.http import Request
from reconciler.kube.sync_client import SyncClient


def test_a_proxy_forwards_plain_http(connect):
    with Scripted(answer()) as proxy:
        url = proxy.url.replace("//", "//me:p%40ss@")
        client = connect(Access(server="http://127.0.0.1:1/prefix", proxy=url))
        assert client.send(GET).ok and client.send(GET).ok
    assert proxy.seen[1].path == "http://127.0.0.1:1/prefix/api"
    assert proxy.seen[1].headers["Proxy-Authorization"] == "Basic bWU6cEBzcw=="


def test_a_refusing_proxy_is_named_without_its_password(connect):
    with Scripted(answer(407)) as proxy:
        url = proxy.url.replace("//", "//me:hunter2@")
        failure = failure_of(connect(Access(server="https://127.0.0.1:1", proxy=url)), PUT)
    assert f"{proxy.url}: the proxy refused (407)" in str(failure)
    assert not failure.sent


def test_prefix_escapes_and_gzip_survive(connect):
    with Scripted(answer(body=gzip.compress(b"big"), Content_Encoding="gzip")) as server:
        client = connect(Access(server=f"{server.url}/k8s/c-1/"))
        assert client.send(Request("GET", "/api/a%3Ab", {"labelSelector": "a=b&c"})).body == b"big"
    [seen] = server.seen
    assert seen.path == "/k8s/c-1/api/a%3Ab?labelSelector=a%3Db%26c"
    assert seen.headers["User-Agent"].startswith("sharded-reconciler/")


def test_a_new_token_keeps_the_connection(connect):
    with Scripted(answer()) as server:
        client = connect(server.access)
        client.send(GET)
        client.use(Access(server=server.url, authorization="Bearer new"))
        client.send(GET)
    first, second = server.seen
    assert (second.peer, second.headers["Authorization"]) == (first.peer, "Bearer new")


def test_a_connection_closed_while_idle_does_not_fail_a_write(connect):
    answered, closed = threading.Event(), threading.Event()
    close_later = in_turn(answer(), lambda _: answered.wait(10), hang_up, lambda _: closed.set())
    with Scripted(close_later, answer()) as server:
        client = connect(server.access)
        client.send(GET)
        answered.set()
        assert closed.wait(10)
        response = client.send(PUT, retry=False)
    assert response.ok and not response.repeated


@pytest.mark.parametrize("fault", [hang_up, in_turn(answer(Content_Length=99), hang_up)])
def test_a_write_whose_answer_is_lost_is_repeated_only_if_repeatable(connect, fault):
    with Scripted(answer(), fault, fault, answer()) as server:
        client = connect(server.access)
        client.send(GET)  # HTTP libraries like to repeat on a reused connection.
        assert failure_of(client, PUT).sent
        assert len(server.seen) == 2
        response = client.send(Request("PUT", "/api", body=b"{}", repeatable=True))
    assert response.ok and response.repeated


def test_retry_after_is_honoured_or_handed_back(connect):
    with Scripted(answer(429, Retry_After=0), answer(), answer(429, Retry_After=99)) as server:
        client = connect(server.access)
        response = client.send(PUT)
        assert response.ok and not response.repeated
        assert client.send(PUT).retry_after == 99


def test_a_redirect_is_not_followed(connect):
    with Scripted(answer(302, Location="/elsewhere")) as server:
        assert connect(server.access).send(GET).status == 302
    assert len(server.seen) == 1


def trickle(handler):
    answer(Content_Length=10_000)(handler)
    while True:
        handler.wfile.write(b" ")
        time.sleep(0.01)


@pytest.mark.parametrize("fault", [stall, trickle])
def test_the_deadline_covers_the_whole_answer(connect, fault):
    with Scripted(fault) as server:
        failure = failure_of(connect(server.access), Request("GET", "/api", timeout=0.1))
    assert "timed out" in str(failure)


def test_a_closed_port_means_the_request_never_left(connect):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}"
        failure = failure_of(connect(Access(server=url)), PUT)
    assert f"{url}: connection refused" in str(failure)
    assert (failure.status, failure.sent) == (0, False)


def test_threads_share_connections_but_never_answers():
    with (
        Scripted(lambda handler: answer(body=handler.path.encode())(handler)) as server,
        contextlib.closing(SyncClient(server.access)) as client,
        ThreadPoolExecutor(8) as threads,
    ):
        paths = [f"/{number}" for number in range(200)]
        bodies = threads.map(lambda path: client.send(Request("GET", path)).body.decode(), paths)
        assert list(bodies) == paths
    assert len({seen.peer for seen in server.seen}) <= 8


def test_heavy_packages_load_only_where_they_are_used():
    program = """
import sys
from reconciler.kube.auth import credentials
from reconciler.kube import http, discovery, api_client, async_client, sync_client
from reconciler.dispatcher import lifecycle
from reconciler.workers import loop, runtime
assert not {"urllib3", "aiohttp", "kubernetes", "yaml", "psutil"} & set(sys.modules)
from reconciler.kube.auth import login
assert "kubernetes" not in sys.modules
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def raw(text):
    """One byte at a time, so that the answer may be split anywhere."""
    return lambda handler: [handler.wfile.write(bytes([byte])) for byte in text]


@pytest.mark.parametrize(
    "text",
    [
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\n{\r\n1\r\n}\r\n0\r\n\r\n",
        b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\n{}",
        b"HTTP/1.0 200 OK\r\n\r\n{}",
    ],
    ids=["chunked", "interim", "ended by the connection"],
)
def test_every_framing_of_an_answer_is_read(connect, text):
    with Scripted(in_turn(raw(text), hang_up)) as server:
        response = connect(server.access).send(PUT)
    assert (response.status, response.body) == (200, b"{}")


@pytest.mark.parametrize(
    "text",
    [
        b"SSH-2.0-OpenSSH\r\n",
        b"HTTP/1.1 200 OK\r\nContent-Le",
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\n{}\r\n",
        b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nContent-Length: 2\r\n\r\n{}",
    ],
    ids=["not HTTP", "half a head", "no last chunk", "not gzip"],
)
def test_a_broken_answer_counts_as_lost(connect, text):
    with Scripted(in_turn(raw(text), hang_up)) as server:
        assert failure_of(connect(server.access), PUT).sent
