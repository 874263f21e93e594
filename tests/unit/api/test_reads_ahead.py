"""When a run may use an answer that came with it."""

import math
import time

import pytest
from support.objects import config_map, widget

from reconciler import wire
from reconciler.api.run.ahead import AnswersAhead
from reconciler.objects.entry import Entry
from reconciler.testing import FakeContext

STALE = Entry("default/m", "uid", 1, 0, False, b'{"data": {"from": "ahead"}}')


def context(until=math.inf):
    """The fake's own reads are live, and find the fresh state."""
    ctx = FakeContext(widget("a"), objects=[config_map("m", {"from": "server"})])
    session = ctx._session
    maps = ctx._drive(session.resolve("configmaps"))
    session.ahead = AnswersAhead([(wire.Get(maps, STALE.key), wire.Answer(0, [STALE]))], until)
    return ctx


def source(ctx):
    return ctx.get("configmaps", "m")["data"]["from"]


def test_it_serves_one_read_whatever_happens_to_other_kinds():
    ctx = context()
    ctx.get("secrets", "other")
    ctx.create({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "new"}})
    assert ctx._session.ahead.unread() == [0]
    assert [source(ctx), source(ctx)] == ["ahead", "server"]
    assert ctx._session.ahead.unread() == []


def test_it_expires():
    assert source(context(until=time.monotonic())) == "server"


@pytest.mark.parametrize(
    "act",
    [
        lambda ctx: ctx.create(config_map("other")),
        lambda ctx: ctx.get("configmaps", "m", live=True),
        lambda ctx: ctx.get("configmaps", "absent", live=True),
        lambda ctx: ctx.list("configmaps"),
        lambda ctx: ctx.set_namespaces(["other"]),
        lambda ctx: ctx._session.outside_writes.add("/api/v1/anything"),
    ],
    ids=["write", "live read", "live miss", "newer answer", "namespaces", "official client"],
)
def test_it_is_void_once_the_run_may_know_better(act):
    ctx = context()
    act(ctx)
    assert source(ctx) == "server"
