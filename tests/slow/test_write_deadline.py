"""A write waits when told to, but not for ever. This waits out its real deadline of 30 s."""

from support.objects import widget
from support.writer import WRITER, outcome

from reconciler.testing import eventually


def test_a_write_waits_as_told_and_ends_at_its_deadline(lab, kube, proxy):
    lab.run(WRITER, "--threads", 2, kubeconfig=proxy.kubeconfig)
    hung = proxy.on("patch", "configmaps/hung").hold()
    kube.create(widget("hung", {"write": "merge"}))
    hung.wait_for_hits()

    # A 429 was not applied, so even a create is sent again. A 503 may have been.
    for text in (None, "Too many requests"):
        proxy.on("create", "configmaps", times=1).answer(429, retry_after=1, text=text)
    assert outcome(lab, kube, "throttled", "create")["status"] == "ok"
    first, second, third = (one.time for one in proxy.requests("create", "configmaps"))
    assert min(second - first, third - second) >= 1
    for code, retry_after in ((503, 1), (429, 3600)):
        proxy.on("create", "configmaps", times=1).answer(code, retry_after=retry_after)
        assert outcome(lab, kube, f"refused-{code}", "create")["status"] == code
    assert len(proxy.requests("create", "configmaps")) == 5
    assert len(kube.list("configmaps")) == 1

    (run,) = eventually(lambda: lab.records(name="hung"), timeout=60)
    assert run["status"] == 0 and run["took"] >= 30
    assert len(hung.hits) == 1
