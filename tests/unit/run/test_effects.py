"""The one place that a run's effects pass, and the answers that are served from there."""

import asyncio
import math
import time
from types import SimpleNamespace

import pytest
from support.objects import config_map, widget

from reconciler import wire
from reconciler.objects.entry import Entry
from reconciler.run.effects import Call, Interceptor
from reconciler.run.interceptors.ahead import AnsweringAhead, AnswersAhead
from reconciler.testing import FakeAsyncContext, FakeContext
from reconciler.testing.fake.kinds import FakeKinds

MAPS = FakeKinds().resolve("configmaps")
STALE = Entry("default/m", "uid", 1, 0, False, b'{"data": {"from": "ahead"}}')


class Recording(Interceptor):
    def __init__(self, inner):
        super().__init__(inner)
        self.seen = []

    def perform(self, effect):
        if isinstance(effect, Call):
            self.seen.append(f"{effect.verb} {effect.resource.kind} {effect.key}")
        elif not isinstance(effect, wire.Resolve):
            self.seen.append(type(effect).__name__)
        return super().perform(effect)


def intercepted(ctx, interceptor, *arguments):
    session = ctx._session
    session.effects = interceptor(session.effects, *arguments)
    return session.effects


def write_through_the_official_client(ctx):
    ctx._session.call_client("PUT", "/api/v1/any", None, lambda url: SimpleNamespace(status=200))


@pytest.mark.parametrize("fake", [FakeContext, FakeAsyncContext])
def test_each_kind_of_effect_passes_an_interceptor(fake):
    ctx = fake(widget("a"))
    seen = intercepted(ctx, Recording).seen
    finish = asyncio.run if fake is FakeAsyncContext else lambda result: result
    made = finish(ctx.create(config_map("m")))
    finish(ctx.list("configmaps", "default"))
    finish(ctx.delete(made))
    ctx.event("Done", "")
    write_through_the_official_client(ctx)
    assert seen == [
        *("create ConfigMap default/m", "List", "list ConfigMap default/"),
        *("delete ConfigMap default/m", "NewEvent", "ClientCall"),
    ]


def test_a_skipped_apply_passes_too():
    ctx = FakeContext(widget("a"))
    ctx.apply(config_map("m"))
    [cached] = ctx._session.writes.applied.items()
    entry = Entry("default/m", *cached[0], 0, False, b"{}")
    entry.applied = cached[1]
    ahead = AnswersAhead([(wire.Get(MAPS, entry.key), wire.Answer(0, [entry]))], math.inf)
    intercepted(ctx, AnsweringAhead, ahead)
    seen = intercepted(ctx, Recording).seen
    ctx.apply(config_map("m"))
    assert seen == ["Get", "SkippedApply"]


def with_answer_ahead(until=math.inf):
    """The fake's own reads are live, and find the fresh state."""
    ctx = FakeContext(widget("a"), objects=[config_map("m", {"from": "server"})])
    answers = AnswersAhead([(wire.Get(MAPS, STALE.key), wire.Answer(0, [STALE]))], until)
    intercepted(ctx, AnsweringAhead, answers)
    return ctx, answers


def source(ctx):
    return ctx.get("configmaps", "m")["data"]["from"]


def test_an_answer_ahead_serves_one_read_whatever_is_written_beside_it():
    ctx, answers = with_answer_ahead()
    ctx.get("secrets", "other")
    ctx.create(config_map("other"))
    assert answers.unread() == [0]
    assert [source(ctx), source(ctx)] == ["ahead", "server"]
    assert answers.unread() == []


def test_an_answer_ahead_expires():
    assert source(with_answer_ahead(until=time.monotonic())[0]) == "server"


@pytest.mark.parametrize(
    "act",
    [
        lambda ctx: ctx.patch(config_map("m"), {"metadata": {"labels": {"a": "b"}}}),
        lambda ctx: ctx.get("configmaps", "m", live=True),
        lambda ctx: ctx.get("configmaps", "absent", live=True),
        lambda ctx: ctx.list("configmaps"),
        lambda ctx: ctx.set_namespaces(["other"]),
        write_through_the_official_client,
    ],
    ids=["write", "live read", "live miss", "newer answer", "namespaces", "official client"],
)
def test_an_answer_ahead_is_void_once_the_run_may_know_better(act):
    ctx, _ = with_answer_ahead()
    act(ctx)
    assert source(ctx) == "server"
