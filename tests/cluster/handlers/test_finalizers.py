"""`finalize=`: nothing is released before its cleanup, and nobody else's finalizer is touched."""

from support.objects import widget

from reconciler.testing import eventually

OURS, THEIRS = "test/finalizer", "example.com/theirs"

SOURCE = """
    from probe import gate, record
    from reconciler import Operator, Requeue

    app = Operator("test")

    def clean_up(obj, ctx):
        name, spec = obj["metadata"]["name"], obj["spec"]
        record(step="finalize", name=name, spec=spec, uid=obj["metadata"]["uid"])
        if "gate" in spec:
            gate(spec["gate"])
        ctx.set_status({"end": spec.get("end")})
        match spec.get("end"):
            case "requeue":
                return Requeue(after=1000)
            case "raise":
                raise RuntimeError("not yet")

    @app.reconcile("widgets", labels="!skip", finalize=clean_up)
    def widgets(obj, ctx):
        meta = obj["metadata"]
        record(step="run", name=meta["name"], uid=meta["uid"], finalizers=meta["finalizers"])
"""


def finalizers(kube):
    return {
        one["metadata"]["name"]: one["metadata"].get("finalizers") for one in kube.list("widgets")
    }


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


def test_only_returning_none_releases_an_object_wherever_it_is(lab, kube):
    lab.run(SOURCE, "--threads", 1)
    ends = ["requeue", "raise"]
    held = {f"{end}-{place}": end for end in ends for place in ("inside", "outside")}
    for name, end in held.items():
        create_and_await_run(lab, kube, widget(name, {"end": end}))
        if name.endswith("outside"):
            kube.patch("widgets", name, {"metadata": {"labels": {"skip": "yes"}}})
    create_and_await_run(lab, kube, widget("after-leaving"))
    assert not lab.records(step="finalize")

    for name, end in held.items():
        kube.delete("widgets", name)
        assert eventually(lambda name=name: kube.get("widgets", name)["status"]) == {"end": end}
    kube.delete("widgets", "after-leaving")
    eventually(lambda: "after-leaving" not in finalizers(kube))
    assert finalizers(kube) == {name: [OURS] for name in held}

    for name in held:
        kube.patch("widgets", name, {"spec": {"end": None}})
    eventually(lambda: not finalizers(kube))
    assert {record["name"] for record in lab.records(step="finalize", spec={})} >= set(held)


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
