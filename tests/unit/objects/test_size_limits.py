"""Where exactly each size limit lies."""

import msgspec
import pytest
from support.large_objects import MIB, as_event, as_list, nested, padded
from support.objects import widget

from reconciler import ApiError
from reconciler.core.cache.store import Change
from reconciler.core.controllers.backlog import Backlog
from reconciler.kube.listwatch import Lines
from reconciler.objects.entry import Parser
from reconciler.objects.resource import ResourceType

PARSER = Parser(ResourceType("example.com", "v1", "widgets", "Widget", True))


def verdicts(item):
    """Why it is unreadable, if so: alone, in a watch, in a list, and beside a far deeper one."""
    abyss = msgspec.json.encode(nested("abyss", 10_000))
    entries = [PARSER.object(item), PARSER.event(as_event(item)).entry]
    entries += [PARSER.page(as_list(item, *rest)).entries[0] for rest in ([], [abyss])]
    return {entry.unreadable for entry in entries}


@pytest.mark.parametrize("depth", [500, 501, 502, 503, 504, 900, 10_000])
def test_the_depth_limit_is_the_same_wherever_an_object_comes_from(depth):
    expected = "it is nested more than 500 levels deep" if depth > 500 else None
    assert verdicts(msgspec.json.encode(nested("a", depth))) == {expected}


def test_brackets_in_strings_and_side_by_side_are_no_depth():
    spec = {"a": "\\", "b": "[{" * 600, "c": '"' + "[" * 600, "d": [[{}]] * 600}
    assert verdicts(msgspec.json.encode(widget("a", spec))) == {None}
    spec |= {"e": "]" * 600} | nested("a", 501)["spec"]
    assert None not in verdicts(msgspec.json.encode(widget("a", spec)))


def test_the_size_limits_are_exact():
    assert PARSER.object(padded(widget("a"), 16 * MIB)).unreadable is None
    assert "16 MiB" in PARSER.object(padded(widget("a"), 16 * MIB + 1)).unreadable
    assert Backlog().limit == 64 * MIB
    lines, chunk = Lines(), b"x" * MIB
    assert not any(lines.feed(chunk) for _ in range(128))
    with pytest.raises(ApiError, match="longer than 128 MiB"):
        lines.feed(b"x\n")


def test_past_the_bound_a_backlog_grows_only_with_the_number_of_objects():
    backlog = Backlog(limit=10_000)
    for version in range(3000):
        item = padded(widget(f"w{version % 30}", resourceVersion=str(version)), 1000)
        backlog.append(Change("MODIFIED", PARSER.object(item)))
    assert backlog.size == 30 * 1000
