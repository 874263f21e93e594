"""How a watch's stream ends: cleanly, by a cut, by a stall or by a refusal."""

import asyncio
import contextlib
import gzip
import threading
import time

import pytest
import uvloop
from support.clients import WATCH, read_stream
from support.loopback import Scripted, answer, hang_up, in_turn, stall

from reconciler.errors import ApiError
from reconciler.kube import async_client
from reconciler.kube.async_client import AsyncClient, Overdue
from reconciler.kube.async_connection import READ_BUFFER
from reconciler.kube.http import NoAnswer, Request


def first_chunk(handler):
    handler.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n")


def test_streams_are_not_limited_in_number():
    async def open_many(access):
        client = AsyncClient(access)
        async with client, contextlib.AsyncExitStack() as stack:
            streams = [await stack.enter_async_context(client.stream(WATCH)) for _ in range(110)]
            return [await anext(chunks) for chunks in streams]

    with Scripted(in_turn(first_chunk, stall)) as server:
        assert uvloop.run(open_many(server.access)) == [b"hi"] * 110


def test_a_clean_end_is_quiet():
    with Scripted(
        in_turn(first_chunk, lambda handler: handler.wfile.write(b"0\r\n\r\n"))
    ) as server:
        assert read_stream(AsyncClient(server.access)) == b"hi"


@pytest.mark.parametrize(("fault", "cause"), [(hang_up, "connection failed"), (stall, "timed out")])
def test_a_cut_or_a_stall_raises_and_they_can_be_told_apart(fault, cause):
    script = in_turn(first_chunk, fault)
    with Scripted(script) as server, pytest.raises(NoAnswer, match=cause) as failure:
        read_stream(AsyncClient(server.access), Request("GET", "/", timeout=0.5))
    assert isinstance(failure.value, Overdue) == (fault is stall)


def test_headers_have_a_deadline_of_their_own(monkeypatch):
    monkeypatch.setattr(async_client, "STREAM_HEADERS_TIMEOUT", 0.1)
    with Scripted(stall) as server, pytest.raises(NoAnswer, match="timed out"):
        read_stream(AsyncClient(server.access), Request("GET", "/", timeout=3600))


def test_a_refusal_is_raised_with_its_retry_after_and_not_retried():
    with Scripted(answer(429, Retry_After=3)) as server, pytest.raises(ApiError) as refusal:
        read_stream(AsyncClient(server.access))
    assert (refusal.value.status, refusal.value.retry_after, len(server.seen)) == (429, 3, 1)


def test_the_deadline_holds_when_it_passes_together_with_the_bare_end_of_a_chunk():
    may_end, ended = threading.Event(), threading.Event()

    def split_chunk(handler):
        handler.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi")
        may_end.wait(10)
        handler.wfile.write(b"\r\n")  # It wakes the reader, which finds nothing and waits again.
        ended.set()

    def freeze():
        may_end.set()
        ended.wait(10)
        time.sleep(0.5)

    async def read(client):
        async with client, client.stream(Request("GET", "/", timeout=0.5)) as chunks:
            await anext(chunks)
            asyncio.get_running_loop().call_soon(freeze)
            await asyncio.wait_for(anext(chunks), 10)

    with Scripted(in_turn(split_chunk, stall)) as server, pytest.raises(Overdue):
        uvloop.run(read(AsyncClient(server.access)))


def chunked(*parts, head=b""):
    body = b"".join(b"%x\r\n%b\r\n" % (len(part), part) for part in (*parts, b""))
    text = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n%b\r\n%b" % (head, body)
    return lambda handler: handler.wfile.write(text)


def test_a_compressed_stream_may_be_several_files_that_are_split_anywhere():
    files = gzip.compress(b"one\n") + gzip.compress(b"two\n")
    act = chunked(files[:5], files[5:30], files[30:], head=b"Content-Encoding: gzip\r\n")
    with Scripted(act) as server:
        assert read_stream(AsyncClient(server.access)) == b"one\ntwo\n"


def test_a_reader_that_lags_holds_the_server_back_and_loses_nothing():
    parts = [bytes([number]) * READ_BUFFER for number in range(32)]

    async def read(client):
        async with client, client.stream(WATCH) as chunks:
            async with asyncio.timeout(30):
                while not chunks._connection._is_paused:
                    await asyncio.sleep(0.01)
            return [chunk async for chunk in chunks]

    with Scripted(chunked(*parts)) as server:
        chunks = asyncio.run(read(AsyncClient(server.access)))
    assert b"".join(chunks) == b"".join(parts) and max(map(len, chunks)) < 2 * READ_BUFFER
