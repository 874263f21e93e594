"""A watch that stays open and says nothing. This waits out the real deadline, about a minute."""

from support.objects import widget
from support.operators import RECORDER
from support.watch_rig import watching

from reconciler.testing import eventually


def test_a_stalled_watch_is_replaced_within_75_s_and_shows_until_one_speaks(
    lab, kube, namespace, control_plane, make_proxy
):
    once, always = make_proxy(), make_proxy()  # Side by side, to wait only once.
    stall = always.on("watch", "widgets").stall()
    with watching(always, control_plane.token, namespace, "widgets") as rig:
        kube.create(widget("a", {"size": 1}))
        operator = lab.run(RECORDER, kubeconfig=once.kubeconfig)
        lab.wait_for_records(size=1)
        once.watch("widgets").stall()
        kube.patch("widgets", "a", {"spec": {"size": 2}})

        # Where the next watches stall too, the problem never lifts in between.
        informer = rig.informer("widgets")
        assert "stalled" in eventually(lambda: informer.store.problem, timeout=90)
        eventually(lambda: informer.failures > 1 or not informer.store.problem)
        assert informer.store.problem
        stall.release()
        rig.wait_until_healthy("widgets")
        eventually(lambda: "a" in rig.cached("widgets"))

    lab.wait_for_records(size=2, timeout=90)
    stalled, following, *_ = once.requests("watch", "widgets")
    assert int(stalled.query["timeoutSeconds"]) < following.time - stalled.time < 75
    operator.wait_for_log("Cannot watch widgets.*The watch stalled")
    operator.wait_for_log("Watching widgets.* again")
