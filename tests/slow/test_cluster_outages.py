"""The API server goes away under a running operator, and comes back from a backup."""

from support.etcd import restore_etcd, save_etcd
from support.objects import widget
from support.operators import MIRROR

from reconciler.testing import eventually


def wait_for_status(kube, name, size):
    eventually(lambda: kube.get("widgets", name)["status"]["size"] == size, timeout=90)


def test_a_restored_etcd_is_noticed_even_when_its_versions_have_caught_up(
    lab, kube, control_plane, make_proxy
):
    def version_after_edit(name, size):
        edited = kube.patch("widgets", name, {"spec": {"size": size}})
        return int(edited["metadata"]["resourceVersion"])

    # One operator asks when the cluster is still behind it. The other is told to wait meanwhile.
    early, late = make_proxy(), make_proxy()
    for name in ("early", "late"):
        kube.create(widget(name, {"size": 1}, labels={"for": name}))
    operators = [
        lab.run(
            MIRROR.replace('("widgets")', f'("widgets", labels="for={name}")'),
            kubeconfig=proxy.kubeconfig,
        )
        for name, proxy in (("early", early), ("late", late))
    ]
    for name in ("early", "late"):
        wait_for_status(kube, name, 1)
    backup = save_etcd(control_plane)
    for size in range(2, 100):
        version_after_edit("late", size)
        reached = version_after_edit("early", size)
    for name in ("early", "late"):
        wait_for_status(kube, name, 99)

    throttle = early.on(None, "widgets").answer(429)
    outage = late.on(None, "widgets").answer(503)
    restore_etcd(control_plane, backup)
    lab.write("", "records.jsonl")
    throttle.release()
    operators[0].wait_for_log("went back in time", timeout=60)
    lab.wait_for_records(name="early", size=1)

    kube.create(widget("filler"))
    sizes = iter(range(10_000))
    while version_after_edit("filler", next(sizes)) < reached + 300:
        pass
    outage.release()
    lab.wait_for_records(name="late", size=1, timeout=60)

    for name in ("early", "late"):
        version_after_edit(name, 7)
        wait_for_status(kube, name, 7)
    assert not any("Traceback" in operator.log for operator in operators)
