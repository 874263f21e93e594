from support.objects import config_map

SOURCE = """
    from probe import record
    from reconciler import Operator

    app = Operator("test")

    @app.events("configmaps", labels="a=b")
    def events(event, ctx):
        record(type=event.type, name=event.object["metadata"]["name"])
"""


def test_a_relist_invents_no_change_of_an_object_last_seen_on_the_watch(lab, kube, proxy):
    lab.run(SOURCE, "--threads", 1, kubeconfig=proxy.kubeconfig)
    watch = proxy.watch("configmaps")
    kube.create(config_map("a", labels={"a": "b"}))
    lab.wait_for_records(1)
    relisted = proxy.on("watch", "configmaps").before(lambda request: None)
    watch.inject_error(410)
    relisted.wait_for_hits(1)
    kube.delete("configmaps", "a")
    lab.wait_for_records(1, type="DELETED")
    assert [event["type"] for event in lab.records()] == ["ADDED", "DELETED"]


def test_a_bad_selector_is_reported_at_the_users_own_line(lab):
    operator = lab.run(SOURCE.replace("a=b", "a in ("), wait=False)
    assert operator.wait() == 1
    assert ".py, line 7: 'a in (' is not a label selector" in operator.log
