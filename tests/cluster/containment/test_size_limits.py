"""Past a limit, one object fails by name or one backlog collapses, and everything else goes on."""

from itertools import pairwise

import msgspec
import pytest
from support.objects import config_map, widget
from support.operators import RECORDER

from reconciler import ApiError
from reconciler.core.backlog import Backlog
from reconciler.core.cache.store import Change
from reconciler.kube.listwatch import Lines
from reconciler.objects.entry import Parser
from reconciler.objects.resource import ResourceType

MIB = 2**20
PARSER = Parser(ResourceType("example.com", "v1", "widgets", "Widget", True))


def nested(name, depth):
    """A widget of exactly this depth, counting itself and its spec."""
    return widget(name, {"deep": msgspec.Raw(b"[" * (depth - 2) + b"]" * (depth - 2))})


def padded(obj, size):
    """The object as JSON of exactly this size, without the `managedFields` that do not count."""
    obj["metadata"].pop("managedFields", None)
    empty = msgspec.json.encode(obj | {"pad": ""})
    return empty[:-2] + b"x" * (size - len(empty)) + empty[-2:]


def as_list(*items, version=b"1"):
    return b'{"metadata":{"resourceVersion":"%s"},"items":[%s]}' % (version, b",".join(items))


def as_event(item):
    return b'{"type":"MODIFIED","object":%s}\n' % item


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
    lines, chunk = Lines(), b"x" * MIB
    assert not any(lines.feed(chunk) for _ in range(128))
    with pytest.raises(ApiError, match="longer than 128 MiB"):
        lines.feed(b"x\n")


def test_an_object_that_is_nested_too_deeply_fails_alone_until_it_is_mended(lab, kube, namespace):
    path = f"/apis/example.com/v1/namespaces/{namespace}/widgets"

    def create(way):
        for depth in (501, 5000, 500):
            kube.request("POST", path, nested(f"{way}-{depth}", depth))

    try:
        create("listed")
        operator = lab.run(RECORDER)
        create("watched")
        for way in ("listed", "watched"):
            lab.wait_for_records(name=f"{way}-500")
            for name in (f"{way}-501", f"{way}-5000"):
                operator.wait_for_log(rf"(?=.*{name}\b).*nested more than 500 levels deep")
                assert not lab.records(name=name)
                kube.patch("widgets", name, {"spec": {"deep": None}})
                lab.wait_for_records(name=name)
    finally:
        kube.request("DELETE", path)  # Other tests list the widgets of every namespace.
    assert "Cannot watch" not in operator.log and "Traceback" not in operator.log


def test_an_object_or_a_line_that_is_too_large_fails_alone_until_it_is_mended(lab, kube, proxy):
    # etcd stores nothing so large, so the proxy inflates real objects.
    listed, watched, endless, small = (
        kube.create(widget(name)) for name in ("listed", "watched", "endless", "small")
    )

    def answer_next_list(*items):
        body = as_list(*items, version=small["metadata"]["resourceVersion"].encode())
        proxy.on("list", "widgets", times=1).answer(200, text=body.decode())

    def fails(name):
        operator.wait_for_log(rf"(?=.*/{name}\b).*cannot be read: it is larger than 16 MiB")

    too_large = 16 * MIB + 1
    answer_next_list(padded(listed, too_large), padded(small, 16 * MIB))
    operator = lab.run(RECORDER, kubeconfig=proxy.kubeconfig)
    fails("listed")
    lab.wait_for_records(name="small")

    proxy.watch("widgets").inject(as_event(padded(watched, too_large)))
    fails("watched")
    kube.create(widget("neighbour"))
    lab.wait_for_records(name="neighbour")
    assert "Cannot watch" not in operator.log

    # A line cannot be read at all, so it takes a list to name its object.
    huge = padded(endless, 128 * MIB)
    answer_next_list(huge, msgspec.json.encode(small))
    proxy.watch("widgets").inject(as_event(huge))
    operator.wait_for_log("Cannot watch widgets.*a line is longer than 128 MiB", timeout=60)
    fails("endless")
    for name in ("listed", "watched", "endless"):
        assert not lab.records(name=name)
        kube.patch("widgets", name, {"spec": {"size": 1}})
        lab.wait_for_records(name=name, size=1)
    operator.wait_for_log("Watching widgets.* again")


SLOW_EVENTS = """
    from probe import gate, record
    from reconciler import Operator

    app = Operator("test")

    @app.events("configmaps")
    def maps(event, ctx):
        name = event.object["metadata"]["name"]
        if name != "neighbour":
            gate()
        before = event.old and int(event.old["data"]["edit"])
        record(name=name, edit=int(event.object["data"]["edit"]), before=before)
"""


def test_a_backlog_past_64_mib_collapses_to_the_net_change(lab, kube, proxy):
    def edit(name, number):
        return kube.patch("configmaps", name, {"data": {"edit": str(number)}})

    def send_4_mib_edits(name, numbers):
        for number in numbers:
            watch.inject(as_event(padded(edit(name, number), 4 * MIB)))

    def wait_until_heard(number):
        watch.inject(as_event(msgspec.json.encode(edit("neighbour", number))))
        lab.wait_for_records(name="neighbour", edit=number)

    for name in ("listed", "neighbour", "watched"):
        kube.create(config_map(name, {"edit": "0"}))
    operator = lab.run(SLOW_EVENTS, "--threads", 3, kubeconfig=proxy.kubeconfig)
    lab.gate().wait_for_arrivals(2)
    watch = proxy.watch("configmaps")
    watch.stall()  # The test sends the events, inflated: real ones would cost a minute.

    send_4_mib_edits("watched", range(1, 17))
    wait_until_heard(1)
    assert "events behind" not in operator.log
    send_4_mib_edits("watched", [17])
    operator.wait_for_log("maps is more than 64 MiB of events behind.*net change")

    send_4_mib_edits("listed", range(1, 16))  # Full again, and now a list tips it over.
    wait_until_heard(2)
    edit("listed", 16)
    edit("watched", 18)
    watch.inject_error(410)
    proxy.watch("configmaps")
    lab.gate().open()

    for name, edits in (("listed", [0, 16]), ("watched", [0, 17, 18]), ("neighbour", [0, 1, 2])):
        lab.wait_for_records(name=name, edit=edits[-1])
        seen = [(event["before"], event["edit"]) for event in lab.records(name=name)]
        assert seen == list(pairwise([None, *edits]))


def test_past_the_bound_a_backlog_grows_only_with_the_number_of_objects():
    backlog = Backlog(limit=10_000)
    for version in range(3000):
        item = padded(widget(f"w{version % 30}", resourceVersion=str(version)), 1000)
        backlog.append(Change("MODIFIED", PARSER.object(item)))
    assert backlog.size == 30 * 1000
