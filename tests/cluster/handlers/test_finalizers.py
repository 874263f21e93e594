"""`finalize=`: nothing is released before its cleanup, and nobody else's finalizer is touched."""

from support.objects import finalizers, widget

from reconciler.testing import eventually

OURS, THEIRS = "test/finalizer", "example.com/theirs"

SOURCE = """
    def clean_up(obj, ctx):
        name, spec = obj["metadata"]["name"], obj["spec"]
        record(step="finalize", name=name, spec=spec, uid=obj["metadata"]["uid"])
        if "gate" in spec:
            gate(spec["gate"])
        ctx.set_status({"tried": True})
        assert not spec.get("fails")

    @app.reconcile("widgets", labels="!skip", finalize=clean_up)
    def widgets(obj, ctx):
        meta = obj["metadata"]
        record(step="run", name=meta["name"], uid=meta["uid"], finalizers=meta["finalizers"])
"""


def create_and_await_run(lab, kube, obj):
    uid = kube.create(obj)["metadata"]["uid"]
    return lab.wait_for_records(step="run", uid=uid)[0]


def test_a_restart_finalizes_what_was_deleted_meanwhile_or_was_half_done(lab, kube):
    operator = lab.run(SOURCE)
    names = [f"w{number}" for number in range(30)]
    for name in names:
        kube.create(widget(name, finalizers=[THEIRS]))
    lab.wait_for_records(30, step="run", finalizers=[THEIRS, OURS])
    create_and_await_run(lab, kube, widget("hidden"))
    create_and_await_run(lab, kube, widget("half", {"gate": "half"}))
    kube.delete("widgets", "half")
    lab.gate("half").wait_for_arrivals()
    operator.kill()

    kube.patch("widgets", "hidden", {"metadata": {"labels": {"skip": "yes"}}})
    kube.create(widget("never-ours", finalizers=[THEIRS]))
    for name in [*names, "hidden", "never-ours"]:
        kube.delete("widgets", name)
    lab.run(SOURCE, "--workers", 2)
    lab.gate("half").wait_for_arrivals(2)
    lab.gate("half").open()
    eventually(lambda: finalizers(kube) == {name: [THEIRS] for name in [*names, "never-ours"]})
    finalized = [record["name"] for record in lab.records(step="finalize")]
    assert sorted(finalized) == sorted([*names, "hidden", "half", "half"])
    assert not lab.records(name="never-ours")


def test_an_object_that_left_the_selector_is_held_until_its_cleanup_succeeds(lab, kube):
    lab.run(SOURCE, "--threads", 1)
    create_and_await_run(lab, kube, widget("a", {"fails": True}))
    kube.patch("widgets", "a", {"metadata": {"labels": {"skip": "yes"}}})
    create_and_await_run(lab, kube, widget("later"))
    assert not lab.records(step="finalize")

    kube.delete("widgets", "a")
    lab.wait_for_records(2, step="finalize")
    assert kube.get("widgets", "a")["status"] == {"tried": True}
    kube.patch("widgets", "a", {"spec": {"fails": False}})
    eventually(lambda: finalizers(kube) == {"later": [OURS]})


def test_races_with_other_clients_lose_nothing_and_revive_nothing(lab, kube, proxy):
    operator = lab.run(SOURCE, kubeconfig=proxy.kubeconfig)

    def before_our_write(name, kept):
        changes = {"metadata": {"finalizers": kept}}
        rule = proxy.on("patch", f"/{name}$", times=1)
        rule.before(lambda request: kube.patch("widgets", name, changes))

    before_our_write("a", [THEIRS, "example.com/dropped"])
    run = create_and_await_run(lab, kube, widget("a"))
    assert run["finalizers"] == [THEIRS, "example.com/dropped", OURS]
    before_our_write("a", [THEIRS, OURS])
    kube.delete("widgets", "a")
    eventually(lambda: finalizers(kube) == {"a": [THEIRS]})

    # Forced away during its cleanup, and created again.
    create_and_await_run(lab, kube, widget("b", {"gate": "b"}))
    kube.delete("widgets", "b")
    lab.gate("b").wait_for_arrivals()
    kube.patch("widgets", "b", {"metadata": {"finalizers": None}})
    successor = kube.create(widget("b", finalizers=[OURS]))["metadata"]["uid"]
    lab.gate("b").open()
    lab.wait_for_records(step="run", uid=successor)
    assert finalizers(kube)["b"] == [OURS]
    assert not lab.records(step="finalize", uid=successor)
    assert "ERROR" not in operator.log
