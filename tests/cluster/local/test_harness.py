"""A fault that the harness failed to inject would make other tests pass for no reason."""

import http.client
import json
import ssl
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest
from support.objects import config_map


@pytest.fixture
def send(proxy, control_plane, namespace):
    """Requests for the namespace's ConfigMaps, through the proxy and with no retries."""
    connections = []

    def send(query="", method="GET", body=None):
        tls = ssl.create_default_context(cafile=proxy.ca_file)
        connection = http.client.HTTPSConnection(
            urlsplit(proxy.server).netloc, context=tls, timeout=30
        )
        connections.append(connection)
        path = f"/api/v1/namespaces/{namespace}/configmaps?{query}"
        headers = {"Authorization": f"Bearer {control_plane.token}"}
        connection.request(method, path, body and json.dumps(body), headers)
        return connection.getresponse()

    yield send
    for connection in connections:
        connection.close()


def test_proxy_answers_as_often_as_told_and_records(proxy, send):
    proxy.on("list", "configmaps", times=1).answer(429, text="slow down", retry_after=2)
    proxy.on("list").expire_continue()
    throttled = send()
    assert (throttled.headers["Retry-After"], throttled.read()) == ("2", b"slow down")
    assert json.load(send())["kind"] == "ConfigMapList"
    assert json.load(send("continue=abc"))["reason"] == "Expired"
    assert [seen.status for seen in proxy.requests("list")] == [429, 200, 410]


def test_proxy_holds_a_write_then_forwards_it_and_drops_the_answer(proxy, send, kube):
    held = proxy.on("create").hold()
    proxy.on("create").before(lambda request: kube.create(config_map("first")))
    proxy.on("create").drop_answer()
    with ThreadPoolExecutor() as pool:
        write = pool.submit(send, method="POST", body=config_map("second"))
        held.wait_for_hits()
        assert kube.list("configmaps") == []
        held.release()
        assert isinstance(write.exception(), ConnectionError)
    assert len(kube.list("configmaps")) == 2


def test_proxy_lags_stalls_and_breaks_watches(proxy, send, kube):
    lag = proxy.on("watch").lag(0.3)
    stream = send("watch=1")
    started = time.monotonic()
    kube.create(config_map("late"))
    assert json.loads(stream.readline())["type"] == "ADDED"
    assert time.monotonic() - started >= 0.3
    lag.release()

    watch = proxy.watch("configmaps")
    watch.stall()
    kube.delete("configmaps", "late")
    watch.inject("not json")
    assert stream.readline() == b"not json\n"
    watch.resume()
    assert json.loads(stream.readline())["type"] == "DELETED"
    watch.inject_error(410)
    assert json.load(stream)["object"]["code"] == 410

    stream = send("watch=1")
    proxy.watch().cut()
    with pytest.raises(http.client.IncompleteRead):
        stream.read()
