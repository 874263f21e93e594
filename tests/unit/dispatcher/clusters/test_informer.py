"""How long a watch waits: for a server that is silent, slow, busy or failing."""

from itertools import pairwise

import pytest
from support.memory_cluster import NEVER, MemoryClient, answer
from support.objects import widget

from reconciler.dispatcher.tasks import Tasks
from unit.dispatcher.clusters.rig import watch_widgets


@pytest.fixture
def client(server):
    return MemoryClient(server)


@pytest.fixture
def resize(server):
    return lambda size: server.put("widgets", widget("a", {"size": size}))


@pytest.fixture
def start(time, client, resize):
    """`start()` watches a widget of size 0, and returns the growing list of sizes that ran."""
    sizes, crashes = [], []

    def start():
        resize(0)
        tasks = Tasks(crashes.append)
        time.run(watch_widgets(client, tasks, lambda obj: sizes.append(obj["spec"]["size"])))
        time.until(lambda: sizes)
        return sizes

    yield start
    assert crashes == []


def lists(client):
    """A probe asks for one object, only to learn the server's version."""
    return ["probe" if one.query["limit"] == "1" else "whole" for one in client.requests("list")]


def gaps(requests):
    return [later.time - one.time for one, later in pairwise(requests)]


def asked_seconds(client):
    return [int(one.query["timeoutSeconds"]) for one in client.requests("watch")]


def test_a_stalled_watch_is_replaced_soon_after_it_should_have_ended(
    time, client, start, resize, caplog
):
    client.on("watch", times=1, stall=True)
    sizes = start()
    resize(1)
    time.until(lambda: sizes == [0, 1], within=75)
    assert asked_seconds(client)[0] < gaps(client.requests("watch"))[0] < 66
    stalled, recovered = caplog.messages
    assert stalled.startswith("Cannot watch widgets") and "The watch stalled" in stalled
    assert recovered.startswith("Watching widgets") and recovered.endswith(" again.")


def test_while_every_watch_stalls_the_problem_never_lifts(time, client, start, resize, caplog):
    stall = client.on("watch", stall=True)
    sizes = start()
    resize(1)
    time.advance(600)
    assert "The watch stalled" in caplog.text and " again" not in caplog.text
    assert set(asked_seconds(client)[1:]) == {3}  # So that each further stall shows soon.

    stall.end()
    time.until(lambda: sizes == [0, 1] and " again" in caplog.text, within=25)


@pytest.mark.parametrize("hanging", ["watch", "list"])
def test_after_a_reset_an_attempt_that_hangs_before_its_headers_is_given_up(
    time, client, start, resize, caplog, hanging
):
    client.on("watch", times=1, cut_when_idle=2)
    sizes = start()
    client.on(hanging, times=1, delay=NEVER)  # The next watch, or the probe before it.
    time.until(lambda: len(client.requests(hanging)) == 2)
    resize(1)
    time.advance(19)
    assert sizes == [0]
    time.until(lambda: sizes == [0, 1], within=3)
    if hanging == "watch":
        assert any("Cannot watch widgets" in one and "timed out" in one for one in caplog.messages)


def test_watches_that_end_at_once_are_backed_off(time, client, start, resize, caplog):
    ending = client.on("watch", end_after=0)
    sizes = start()
    before = len(client.requests())
    time.advance(10)
    assert "ends every watch" in caplog.text and " again" not in caplog.text
    assert len(client.requests()) - before < 20  # Every request counts, discovery too.
    assert min(gaps(client.requests("watch"))) > 0.1

    ending.end()
    resize(1)
    time.until(lambda: sizes == [0, 1] and " again" in caplog.text, within=20)


def test_the_wait_after_a_failure_doubles_up_to_15_s_and_a_lasting_watch_resets_it(
    time, client, start
):
    failing = client.on("watch", answer=answer(401))
    start()
    time.advance(120)
    waits = gaps(client.requests("watch"))
    assert len(waits) > 10
    for failures, wait in enumerate(waits):
        longest = min(0.25 * 2**failures, 15)
        assert longest / 2 <= wait <= longest + 0.02

    failing.end()
    time.until(lambda: client.requests("watch")[-1].status == 200)
    client.on("watch", times=1, answer=answer(401))
    count = len(client.requests("watch"))
    time.until(lambda: len(client.requests("watch")) == count + 2, within=65)
    assert gaps(client.requests("watch"))[-1] < 0.3


def test_a_lasting_failure_is_logged_once_a_minute(time, client, start, caplog):
    client.on("watch", answer=answer(401))
    start()
    time.advance(59)
    assert len(caplog.messages) == 1
    time.advance(20)
    assert len(caplog.messages) == 2


def test_a_429_is_waited_out_and_loses_nothing(time, client, start, resize):
    client.on("list", times=1, answer=answer(429, retry_after=2))
    client.on("watch", times=1, end_after=10)
    for size, body in enumerate([b"{}", b"Too many requests, please try again later."], 1):
        throttle = answer(429, body, retry_after=2)
        client.on("watch", times=1, answer=throttle, before=lambda size=size: resize(size))
    sizes = start()
    time.until(lambda: len(sizes) == 3)
    assert sizes == [0, 1, 2]
    pairs = pairwise(client.requests("list", "watch"))
    waits = [later.time - one.time for one, later in pairs if one.status == 429]
    assert len(waits) == 3 and min(waits) >= 2


def test_a_retry_after_of_a_day_is_cut_short(time, client, start):
    client.on("watch", times=1, answer=answer(429, retry_after=86_400))
    start()
    time.advance(310)
    assert [one.status for one in client.requests("watch")] == [429, 200]
    assert gaps(client.requests("watch")) == [pytest.approx(300, abs=0.1)]


@pytest.mark.parametrize(
    ("trouble", "queued"), [({"end_after": 2}, "watch"), ({"cut_when_idle": 2}, "list")]
)
def test_requests_that_are_queued_for_15_s_and_then_refused_cost_no_list(
    time, client, start, resize, trouble, queued
):
    """After a clean end it is the watch that waits, and after a cut the probe before it."""
    client.on("watch", times=1, **trouble)
    sizes = start()
    client.on("list", "watch", times=1, delay=15, answer=answer(429, retry_after=1))
    time.advance(3)
    resize(1)
    time.until(lambda: sizes == [0, 1])
    assert lists(client).count("whole") == 1
    assert [one.verb for one in client.requests() if one.status == 429] == [queued]


def test_watches_end_before_a_load_balancer_cuts_them(time, client, start, resize, caplog):
    client.on("watch", cut_when_idle=5)
    sizes = start()
    time.advance(120)
    first, *later = asked_seconds(client)
    assert first > 5 > max(later)
    resize(1)
    time.until(lambda: sizes == [0, 1], within=1)
    assert caplog.messages == []
    assert lists(client) == ["whole", "probe"]


def test_a_watch_without_bookmarks_only_reconnects_until_its_silence_is_suspicious(
    time, client, start
):
    start()
    time.advance(899)
    assert len(client.requests("watch")) >= 15 and lists(client) == ["whole"]
    time.advance(120)
    assert lists(client) == ["whole", "probe"]


@pytest.mark.parametrize(("watch_is", "latest"), [("forbidden", 25), ("not among the verbs", 10)])
def test_a_kind_that_can_only_be_listed_wakes_its_keys_at_most_25_s_late(
    time, server, client, start, resize, watch_is, latest
):
    client.on("watch", answer=answer(403))
    if watch_is != "forbidden":
        server.widget_verbs = ["get", "list"]
    sizes = start()
    for size in range(1, 8):
        resize(size)
        time.until(lambda size=size: size in sizes, within=latest + 0.1)
    assert min(gaps(client.requests("list"))) >= 10
    assert bool(client.requests("watch")) == (watch_is == "forbidden")
