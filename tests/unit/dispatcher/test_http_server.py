"""The HTTP server's limits, through the webhooks' listener, on transports in memory."""

import asyncio
import re
from unittest.mock import Mock

import pytest

from reconciler.dispatcher import http_server
from reconciler.dispatcher.observe.endpoints import PageServer
from reconciler.dispatcher.webhooks import listener

REVIEW = b'{"kind": "AdmissionReview", "request": {"uid": "1"}}'
HEAD = b"POST /hook?timeout=7s HTTP/1.1\r\n"
WHOLE = HEAD + b"Content-Length: %d\r\n\r\n" % len(REVIEW) + REVIEW
CHUNKED = HEAD + b"Transfer-Encoding: chunked\r\n\r\n"


def chunk(data):
    return b"%x\r\n%s\r\n" % (len(data), data)


class Client(asyncio.Transport):
    def __init__(self, time, server):
        super().__init__()
        self.received, self.unsent, self.is_closed, self._time = b"", 0, False, time
        self._connection = time.call(server.new_connection)
        time.call(self._connection.connection_made, self)

    def send(self, *parts):
        """Returns the status of each reply so far."""
        for part in parts:
            self._time.call(self._connection.data_received, part)
        self._time.advance(0.1)
        return list(map(int, re.findall(rb"HTTP/1.1 (\d+)", self.received)))

    def write(self, data):
        self.received += data

    def get_write_buffer_size(self):
        return self.unsent

    def is_closing(self):
        return self.is_closed

    def close(self):
        self.is_closed = True
        self._connection.connection_lost(None)

    abort = close


@pytest.fixture
def server(monkeypatch):
    async def answer(path, body, patience):
        await asyncio.sleep(100 if patience == 9 else 0.01)
        return 200, b"%d s for " % patience + body

    monkeypatch.setattr(listener, "_bound", lambda address: Mock(getsockname=lambda: address))
    monkeypatch.setattr(listener, "MAX_CONNECTIONS", 8)
    monkeypatch.setattr(listener, "MAX_BUFFERED_BYTES", 12 * 2**20)
    return listener.Listener(("", 0), "/hook".__eq__, answer)


@pytest.fixture
def connect(time, server):
    return lambda: Client(time, server)


def test_a_connection_serves_bodies_of_either_sort_until_the_listener_is_closing(server, connect):
    client, in_chunks = connect(), CHUNKED + chunk(REVIEW[:9]) + chunk(REVIEW[9:]) + chunk(b"")
    client.send(WHOLE)
    assert client.send(*(bytes([byte]) for byte in in_chunks)) == [200, 200]
    assert client.received.count(b"\r\n\r\n7 s for " + REVIEW) == 2 and not client.is_closed
    server.is_closing = True
    assert client.send(WHOLE) == [200] * 3 and client.is_closed


@pytest.mark.parametrize(
    ("status", "parts"),
    [
        (400, [b"\x16\x03\x01"]),
        (400, [HEAD + b"A: b\r\n" * 130]),
        (400, [HEAD + b"A: " + b"b" * 9000 + b"\r\n\r\n"]),
        (400, [HEAD + b"A: ", b"b" * 2**17]),
        (400, [CHUNKED + b"no size\r\n"]),
        (400, [CHUNKED + b"0\r\nTrailer: ", b"b" * 2**17]),
        (400, [HEAD + b"Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n"]),
        (405, [b"GET /h%6fok HTTP/1.1\r\n\r\n"]),
        (413, [HEAD + b"Content-Length: 9000000\r\n\r\n"]),
        (413, [CHUNKED] + [chunk(b" " * 2**20)] * 9),
    ],
)
def test_a_refused_client_has_a_moment_to_hear_why_and_no_further_answer(
    time, connect, status, parts
):
    client = connect()
    assert client.send(*parts) == client.send(WHOLE) == [status] and not client.is_closed
    time.advance(http_server.LINGER_SECONDS)
    assert client.is_closed


def test_large_bodies_share_a_bound_and_a_slow_one_gives_up_its_part(time, connect, caplog):
    slow, large = connect(), CHUNKED + chunk(b" " * 7 * 2**20)
    assert (slow.send(large), connect().send(large), connect().send(WHOLE)) == ([], [429], [200])
    time.advance(http_server.BODY_SECONDS)
    assert slow.send() == [408] and "'/hook' was refused: The body came too slowly" in caplog.text
    assert connect().send(large + chunk(REVIEW) + chunk(b"")) == [200]


def test_a_client_that_does_not_wait_for_its_replies_cannot_pile_them_up(connect):
    hasty, deaf = connect(), connect()
    assert hasty.send(WHOLE * 3) == [200] and hasty.is_closed
    deaf.unsent = 2**20
    assert deaf.send(WHOLE) == [400]


def test_a_crowd_displaces_neither_a_review_under_way_nor_the_api_server(connect):
    busy, known = connect(), connect()
    busy.send(WHOLE.replace(b"7s", b"9s"))
    known.send(WHOLE)
    crowd = [connect() for _ in range(10)]
    assert [one.is_closed for one in (busy, known, *crowd)] == [0] * 2 + [1] * 4 + [0] * 6


def test_a_page_answers_head_and_an_offer_to_upgrade_and_survives_its_own_fault(time, caplog):
    async def page(request):
        return http_server.HttpReply(200, request.query["say"].encode())

    server = PageServer({"/": page})
    head, upgrade, faulty = (Client(time, server) for _ in range(3))
    head.send(b"HEAD /?say=ok HTTP/1.0\r\n\r\n")
    upgrade.send(b"GET /?say=ok HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: h2c\r\n\r\n")
    assert head.received.endswith(b"Content-Length: 2\r\nConnection: close\r\n\r\n")
    assert upgrade.received.endswith(b"\r\n\r\nok") and upgrade.is_closed
    assert faulty.send(b"GET / HTTP/1.1\r\n\r\n") == [500] and "KeyError" in caplog.text


def test_a_body_in_single_bytes_is_checked_no_more_often_than_a_whole_one(time, server):
    server.refusal = Mock(wraps=server.refusal)
    body = REVIEW + b" " * 100_000
    assert Client(time, server).send(
        CHUNKED + b"".join(chunk(bytes([it])) for it in body) + chunk(b"")
    ) == [200]
    assert server.refusal.call_count == 2 + len(body) // http_server.CHECKED_BYTES
