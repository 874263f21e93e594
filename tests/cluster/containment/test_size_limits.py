"""Past a limit, one object fails by name, and everything else goes on."""

import msgspec
from support.large_objects import MIB, as_event, as_list, nested, padded
from support.objects import widget
from support.operators import RECORDER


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

    def answer_lists(*items):
        body = as_list(*items, version=small["metadata"]["resourceVersion"].encode())
        # It ignores limits, as some servers do. So a list ends by asking for one object.
        return proxy.on("list", "widgets").answer(200, text=body.decode())

    def fails(name):
        operator.wait_for_log(rf"(?=.*/{name}\b).*cannot be read: it is larger than 16 MiB")

    too_large = 16 * MIB + 1
    answers = answer_lists(padded(listed, too_large), padded(small, 16 * MIB))
    operator = lab.run(RECORDER, kubeconfig=proxy.kubeconfig)
    fails("listed")
    answers.release()
    lab.wait_for_records(name="small")

    proxy.watch("widgets").inject(as_event(padded(watched, too_large)))
    fails("watched")
    kube.create(widget("neighbour"))
    lab.wait_for_records(name="neighbour")
    assert "Cannot watch" not in operator.log

    # A line cannot be read at all, so it takes a list to name its object.
    huge = padded(endless, 128 * MIB)
    answer_lists(huge, msgspec.json.encode(small))
    proxy.watch("widgets").inject(as_event(huge))
    operator.wait_for_log("Cannot watch widgets.*a line is longer than 128 MiB", timeout=60)
    fails("endless")
    for name in ("listed", "watched", "endless"):
        assert not lab.records(name=name)
        kube.patch("widgets", name, {"spec": {"size": 1}})
        lab.wait_for_records(name=name, size=1)
    operator.wait_for_log("Watching widgets.* again")
