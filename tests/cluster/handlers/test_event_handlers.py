"""`@app.events`: every event, in order for each object."""

from support.objects import widget

from reconciler.testing import eventually

SOURCE = """
    from reconciler import Permanent, Requeue

    requeued = set()

    @app.events("widgets", labels="skip!=yes")
    def every(event, ctx):
        spec = event.object["spec"]
        record(
            name=event.object["metadata"]["name"], type=event.type, n=spec["n"],
            old=event.old and event.old["spec"]["n"], initial=event.initial,
            left_scope=event.left_scope, attempt=ctx.attempt,
        )
        if spec.get("do") == "fail" and not is_open():
            raise RuntimeError("not yet")
        if spec.get("do") == "give up":
            raise Permanent("hopeless")
        if spec.get("do") == "requeue" and ctx.key not in requeued:
            requeued.add(ctx.key)
            return Requeue()

    @app.events("widgets", labels="limited", retries=2)
    def limited(event, ctx):
        record(limited=True, n=event.object["spec"]["n"], attempt=ctx.attempt)
        raise RuntimeError("always")
"""


def seen(records, *fields):
    return [tuple(record[field] for field in fields) for record in records]


def test_every_event_arrives_in_order_with_all_its_fields(lab, kube):
    kube.create(widget("early", {"n": 0}))
    lab.run(SOURCE, "--workers", 2).wait_for_log("Controller every started")
    names = [f"w{number}" for number in range(6)]
    for name in names:
        kube.create(widget(name, {"n": 0}))
    for n in range(1, 21):
        for name in names:
            kube.patch("widgets", name, {"spec": {"n": n}})
    for name in names:
        kube.delete("widgets", name)
    edits = [("MODIFIED", n, n - 1) for n in range(1, 21)]
    for name in names:
        lab.wait_for_records(name=name, type="DELETED")
        records = lab.records(name=name)
        assert seen(records, "type", "n", "old") == [
            ("ADDED", 0, None),
            *edits,
            ("DELETED", 20, 20),
        ]
        assert set(seen(records, "initial", "left_scope", "attempt")) == {(False, False, 1)}

    kube.patch("widgets", "early", {"metadata": {"labels": {"skip": "yes"}}})
    lab.wait_for_records(2, name="early")
    kube.patch("widgets", "early", {"metadata": {"labels": None}})
    assert seen(lab.wait_for_records(3, name="early"), "type", "initial", "left_scope") == [
        ("ADDED", True, False),
        ("DELETED", False, True),
        ("ADDED", False, False),
    ]


def test_a_failure_holds_back_only_its_object_and_only_until_it_is_settled(lab, kube):
    operator = lab.run(SOURCE, "--threads", 1)
    for name in ("fail", "give up", "requeue", "nothing"):
        kube.create(widget(name.replace(" ", "-"), {"n": 0, "do": name}))
        kube.patch("widgets", name.replace(" ", "-"), {"spec": {"n": 1, "do": None}})
    for name, expected in (("nothing", [0, 1]), ("give-up", [0, 1]), ("requeue", [0, 0, 1])):
        lab.wait_for_records(name=name, n=1)
        assert seen(lab.records(name=name), "n", "attempt") == [(n, 1) for n in expected]
    assert {record["n"] for record in lab.wait_for_records(3, name="fail")} == {0}
    lab.gate().open()
    eventually(lambda: lab.records(name="fail", n=1), timeout=90)
    *failures, last = seen(lab.records(name="fail"), "n", "attempt")
    assert failures == [(0, attempt) for attempt in range(1, len(failures) + 1)]
    assert last == (1, 1)

    kube.create(widget("limited", {"n": 0}, labels={"limited": "yes", "skip": "yes"}))
    kube.patch("widgets", "limited", {"spec": {"n": 1}})
    operator.wait_for_log(r"limited.*after 3 attempts", count=2)
    assert seen(lab.records(limited=True), "n", "attempt") == [
        (n, attempt) for n in (0, 1) for attempt in (1, 2, 3)
    ]
