"""A watch that stays open and says nothing. This waits out the real deadline, about a minute."""

from support.objects import widget
from support.operators import RECORDER


def test_a_stalled_watch_is_replaced_within_75_s_and_shows_until_one_speaks(lab, kube, proxy):
    kube.create(widget("a", {"size": 1}))
    operator = lab.run(RECORDER, kubeconfig=proxy.kubeconfig)
    lab.wait_for_records(size=1)
    proxy.watch("widgets").stall()
    kube.patch("widgets", "a", {"spec": {"size": 2}})

    lab.wait_for_records(size=2, timeout=90)
    stalled, following, *_ = proxy.requests("watch", "widgets")
    assert int(stalled.query["timeoutSeconds"]) < following.time - stalled.time < 75
    operator.wait_for_log("Cannot watch widgets.*The watch stalled")
    operator.wait_for_log("Watching widgets.* again")
