"""Both HTTP clients as one, so that a test holds them to the same promise."""

import asyncio
import contextlib

import pytest
import uvloop

from reconciler.kube import http
from reconciler.kube.async_client import AsyncClient
from reconciler.kube.discovery import discover_sync
from reconciler.kube.http import NoAnswer, Request
from reconciler.kube.sync_client import SyncClient

GET = Request("GET", "/api")
PUT = Request("PUT", "/api", body=b"{}")
WATCH = Request("GET", "/api/v1/pods", {"watch": "1"})


class BlockingAsyncClient:
    """An AsyncClient with the calls of a SyncClient, so that one test holds both."""

    def __init__(self, access, refresh=None, observe=None):
        async def async_refresh(rejected):
            return refresh(rejected)

        self._client = AsyncClient(access, refresh and async_refresh, observe)
        self._runner = asyncio.Runner()
        self.use = self._client.use

    def send(self, request, retry=True):
        self._runner.run(asyncio.sleep(0))  # A real loop would have been running meanwhile.
        return self._runner.run(self._client.send(request, retry))

    def close(self):
        with self._runner:
            self._runner.run(self._client.close())


@pytest.fixture(params=[SyncClient, BlockingAsyncClient], ids=["sync", "async"])
def connect(request, monkeypatch):
    monkeypatch.setattr(http, "FIRST_RETRY_DELAY", 0.001)
    with contextlib.ExitStack() as clients:
        yield lambda *args, **options: clients.enter_context(
            contextlib.closing(request.param(*args, **options))
        )


def failure_of(client, request):
    with pytest.raises(NoAnswer) as failure:
        client.send(request)
    return failure.value


def read_stream(client, request=WATCH):
    async def read():
        async with client, client.stream(request) as chunks:
            return b"".join([chunk async for chunk in chunks])

    return uvloop.run(read())


def catalog_of(client):
    with contextlib.closing(client):
        return discover_sync(client)
