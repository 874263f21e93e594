"""Listing, watching and recovering, as the API server and an events handler see them."""

import secrets
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from support.objects import config_map, widget
from support.operators import RECORDER

from reconciler.kube.listwatch import PAGE_SIZE
from reconciler.testing import eventually

EVENTS = """
    @app.events({})
    def events(event, ctx):
        metadata = event.object["metadata"]
        record(type=event.type, name=metadata["name"], uid=metadata["uid"])
"""


def history(lab, name):
    return [event["type"] for event in lab.records(name=name)]


def test_a_long_list_is_paged(lab, kube, proxy):
    names = [f"c{number}" for number in range(PAGE_SIZE + 1)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda name: kube.create(config_map(name, labels={"a": "b"})), names))
    lab.run(EVENTS.format('"configmaps", labels="a=b"'), kubeconfig=proxy.kubeconfig)
    assert sorted(event["name"] for event in lab.wait_for_records(len(names))) == sorted(names)
    first, second = proxy.requests("list", "configmaps")
    assert first.query == {"labelSelector": "a=b", "limit": str(PAGE_SIZE)}
    assert second.query.keys() == {"labelSelector", "limit", "continue"}


def test_a_broken_watch_resumes_where_it_was_without_a_list(lab, kube, proxy):
    lab.run(EVENTS.format('"widgets"'), kubeconfig=proxy.kubeconfig)
    for ending in ("end", "cut"):
        watch = proxy.watch("widgets")
        seen = kube.create(widget(ending))
        lab.wait_for_records(name=ending)
        watch.stall()
        for size in (1, 2):
            kube.patch("widgets", ending, {"spec": {"size": size}})
        watch.inject(b'{"type": "MODIFIED", "obj')
        getattr(watch, ending)()
        lab.wait_for_records(3, name=ending)

        assert history(lab, ending) == ["ADDED", "MODIFIED", "MODIFIED"]
        query = proxy.watch("widgets").request.query
        assert int(query["resourceVersion"]) >= int(seen["metadata"]["resourceVersion"])
        assert query["allowWatchBookmarks"] == "true"
    assert len(proxy.requests("list", "widgets", query={"limit": str(PAGE_SIZE)})) == 1


def test_after_either_form_of_410_or_an_unreadable_line_the_list_is_diffed_by_uid(lab, kube, proxy):
    def as_status(watch):
        proxy.on("watch", "widgets", times=1).answer(410)
        watch.end()

    def after_a_cut(watch):
        proxy.on("watch", "widgets", times=1).stream_error(410)
        watch.cut()

    faults = {
        "status": as_status,
        "resumed": after_a_cut,
        "event": lambda watch: watch.inject_error(410),
        "garbage": lambda watch: watch.inject("<html>"),
    }
    lab.run(EVENTS.format('"widgets"'), "--threads", 1, kubeconfig=proxy.kubeconfig)
    for form, fault in faults.items():
        for fate in ("same", "edited", "deleted", "replaced"):
            old = kube.create(widget(f"{form}-{fate}"))
        lab.wait_for_records(name=f"{form}-replaced")
        watch = proxy.watch("widgets")
        watch.stall()
        for size in (1, 2):
            kube.patch("widgets", f"{form}-edited", {"spec": {"size": size}})
        kube.delete("widgets", f"{form}-deleted")
        kube.delete("widgets", f"{form}-replaced")
        new = kube.create(widget(f"{form}-replaced"))
        fault(watch)
        replaced = lab.wait_for_records(3, name=f"{form}-replaced")
        lab.wait_for_records(2, name=f"{form}-edited")
        lab.wait_for_records(2, name=f"{form}-deleted")
        kube.create(widget(f"{form}-sentinel"))
        lab.wait_for_records(name=f"{form}-sentinel")

        old_uid, new_uid = old["metadata"]["uid"], new["metadata"]["uid"]
        assert [(event["type"], event["uid"]) for event in replaced] == [
            ("ADDED", old_uid),
            ("DELETED", old_uid),
            ("ADDED", new_uid),
        ]
        assert history(lab, f"{form}-same") == ["ADDED"]
        assert history(lab, f"{form}-edited") == ["ADDED", "MODIFIED"]
        assert history(lab, f"{form}-deleted") == ["ADDED", "DELETED"]
    whole_lists = proxy.requests("list", "widgets", query={"limit": str(PAGE_SIZE)})
    assert len(whole_lists) == 1 + len(faults)
    assert not proxy.requests("list", "widgets", query={"resourceVersion": True})


@pytest.mark.parametrize(
    ("flags", "watched"), [("-n {a}", "a"), ("-n {a},{b} -n {c}", "abc"), ("", "abcd")]
)
def test_only_the_chosen_namespaces_are_watched(lab, kube, proxy, namespace, flags, watched):
    names = {letter: f"{namespace}-{letter}" for letter in "abcd"}
    for name in names.values():
        kube.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
        kube.create(widget("chosen", namespace=name, labels={"test": namespace}))
    source = RECORDER.replace('("widgets")', f'("widgets", labels="test={namespace}")')
    lab.run(source, *flags.format(**names).split(), kubeconfig=proxy.kubeconfig, scoped=False)

    runs = lab.wait_for_records(len(watched))
    assert {run["key"] for run in runs} == {f"{names[letter]}/chosen" for letter in watched}
    scopes = [f"/namespaces/{names[letter]}" for letter in watched] if flags else [""]
    paths = {f"/apis/example.com/v1{scope}/widgets" for scope in scopes}
    eventually(lambda: {watch.request.path for watch in proxy.watches()} == paths)
    assert {request.path for request in proxy.requests(None, "widgets")} == paths
    for name in names.values():
        kube.delete("widgets", "chosen", namespace=name)


def test_a_relist_invents_no_change_of_an_object_last_seen_on_the_watch(lab, kube, proxy):
    source = EVENTS.format('"configmaps", labels="a=b"')
    lab.run(source, "--threads", 1, kubeconfig=proxy.kubeconfig)
    watch = proxy.watch("configmaps")
    kube.create(config_map("a", labels={"a": "b"}))
    lab.wait_for_records(1)
    relisted = proxy.on("watch", "configmaps").before(lambda request: None)
    watch.inject_error(410)
    relisted.wait_for_hits(1)
    kube.delete("configmaps", "a")
    lab.wait_for_records(1, type="DELETED")
    assert [event["type"] for event in lab.records()] == ["ADDED", "DELETED"]


def test_memory_follows_the_chosen_objects_and_not_those_around_them(lab, kube):
    def memory(operator):
        return psutil.Process(operator.pid).memory_info().rss

    source, others, bytes_each = EVENTS.format('"configmaps", labels="chosen"'), 100, 200_000
    kube.create(config_map("first", labels={"chosen": "yes"}))
    watcher = lab.run(source)
    lab.wait_for_records(name="first")
    alone = memory(watcher)
    for number in range(others):
        kube.create(config_map(f"other-{number}", {"pad": secrets.token_hex(bytes_each // 2)}))
    kube.create(config_map("last", labels={"chosen": "yes"}))
    lister = lab.run(source)
    lab.wait_for_records(2, name="last")

    assert max(memory(watcher), memory(lister)) - alone < others * bytes_each / 4
    assert {event["name"] for event in lab.records()} == {"first", "last"}
