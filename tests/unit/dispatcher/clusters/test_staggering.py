"""Lists and watches come in pieces, and a few at a time."""

import asyncio
import json
from collections import Counter
from itertools import count

import pytest
from support.memory_cluster import NEVER, MemoryClient, answer
from support.objects import widget

from reconciler.dispatcher import turns
from reconciler.dispatcher.clusters import staggering
from reconciler.dispatcher.clusters.staggering import PLACES
from reconciler.dispatcher.tasks import Tasks
from reconciler.kube import listwatch
from reconciler.kube.http import Response
from reconciler.objects.entry import Parser
from unit.dispatcher.clusters.rig import watch_widgets

PAGE_BYTES = 20_000


class PagingClient(MemoryClient):
    """Its lists come in pages, and it keeps to `max_bytes` as the real client does."""

    honours_limits = True

    def __init__(self, server):
        super().__init__(server)
        self.read = []  # The size of each page that was read to its end.

    async def send(self, request, retry=True):
        response = await super().send(request, retry)
        if "limit" not in request.query or not response.ok:
            return response
        body = json.loads(response.body)
        start = int(request.query.get("continue", 0))
        end = start + int(request.query["limit"]) if self.honours_limits else len(body["items"])
        body["metadata"]["continue"] = str(end) if end < len(body["items"]) else ""
        page = answer(200, body | {"items": body["items"][start:end]})
        if request.max_bytes and len(page.body) > request.max_bytes:
            return Response(200, b"", too_large=True)
        self.read.append(len(page.body))
        return page


@pytest.fixture
def client(server, monkeypatch):
    monkeypatch.setattr(listwatch, "PAGE_BYTES", PAGE_BYTES)
    return PagingClient(server)


@pytest.fixture
def ran():
    return []


@pytest.fixture
def start(time, client, ran):
    crashes = []
    tasks = Tasks(crashes.append)
    yield lambda copies=1: time.run(watch_widgets(client, tasks, ran.append, copies)).watches
    assert crashes == []


def fill(server, sizes):
    for number, size in enumerate(sizes):
        server.put("widgets", widget(f"w{number}", {"pad": "x" * size}))


def test_pages_shrink_for_large_objects_and_grow_again(time, server, client, start, ran):
    fill(server, [3000] * 30 + [0] * 600)
    start()
    time.until(lambda: len(ran) == 630)
    assert max(client.read) <= PAGE_BYTES and len(client.read) < 60


@pytest.mark.parametrize("honours_limits", [True, False])
def test_what_cannot_be_divided_is_read_whole(time, server, client, start, ran, honours_limits):
    client.honours_limits = honours_limits
    fill(server, [0, 2 * PAGE_BYTES, 0])
    watches = start()
    time.until(lambda: len(ran) == 3)
    [informer] = watches.informers.values()
    assert time.run(informer.lister.probe()).entries[0].key == "ns/w0"


def test_the_bound_gives_way_when_a_list_is_too_slow_to_finish(time, server, client, start, ran):
    fill(server, [3000] * 30)
    client.on("list", when=lambda sent: "continue" in sent.query, answer=answer(410))
    start()
    time.until(lambda: len(ran) == 30)
    assert client.read[0] <= PAGE_BYTES < client.read[-1]


def most_at_once(requests):
    return max(Counter(round(one.time, 2) for one in requests).values())


def test_many_watches_open_and_catch_up_a_few_at_a_time(time, server, client, start, ran):
    fill(server, [0])
    client.on("list", "watch", delay=0.05)
    watches = start(copies=200)
    time.until(lambda: ran and len(client.requests("watch")) == 200)
    server.put("gadgets", widget("other"))  # The cluster's version moves on, unseen by any watch.
    time.run(watches.catch_up())
    assert most_at_once(client.requests("list")) <= PLACES
    assert most_at_once(client.requests("watch")) <= PLACES
    assert {(one.lists, one.cached.position) for one in watches.informers.values()} == {(1, 2)}


def test_lists_that_hang_do_not_hold_up_the_rest(time, client, start):
    client.on("list", times=3 * PLACES, delay=NEVER)
    start(copies=4 * PLACES)
    time.until(lambda: len(client.requests("watch")) == PLACES, within=1)


def test_a_page_and_a_burst_of_lines_are_spread_over_turns(time, server, start, ran, monkeypatch):
    parsed, parse = Counter(), Parser._entry

    def counted(*arguments):
        parsed[time.now()] += 1  # The clock moves a little with each turn.
        return parse(*arguments)

    async def burst(sent, fault, timeout):
        objects = (server.put("widgets", widget(f"new{n}")) for n in range(50))
        lines = (json.dumps({"type": "ADDED", "object": one}) + "\n" for one in objects)
        yield "".join(lines).encode()
        await asyncio.Event().wait()

    # Each step is one object, and seems to take a millisecond.
    monkeypatch.setattr(staggering, "SLICE_SECONDS", 0)
    ticks = count()
    monkeypatch.setattr(turns.Turns.__init__, "__defaults__", (lambda: next(ticks) / 1000,))
    monkeypatch.setattr(Parser, "_entry", counted)
    monkeypatch.setattr(PagingClient, "_chunks", staticmethod(burst))
    fill(server, [0] * 50)
    start()
    time.until(lambda: len(ran) == 100)
    assert parsed.total() == 100 and max(parsed.values()) <= 10
