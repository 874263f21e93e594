"""A replicator of kinds that it learns at run time, and a controller of an optional kind."""

import json
import re
import urllib.request

from support.command import run_command
from support.objects import config_map, crd, custom_object, widget

from reconciler.testing import eventually

SOURCE = """
    from probe import record
    from reconciler import Operator, Waiting

    app = Operator("test")
    app.permit("*", ["get", "list", "watch"])

    @app.reconcile("widgets.example.com")
    def widgets(obj, ctx):
        kind = obj["spec"]["kind"]
        if not ctx.serves(kind):
            raise Waiting(f"No {kind}.")
        found = ctx.list(kind, labels="copy", track=True)
        record(names=[one["metadata"]["name"] for one in found])

    for name in ("widgets.example.com", "extras.GROUP"):
        app.permit(name, [], scope="Namespaced")

    @app.daemon("extras.GROUP", optional=True, pausable=True)
    def extras(obj, ctx):
        record(extra="started")
        ctx.stopping.wait()
        record(extra="stopped")
"""


def test_kinds_come_and_go_without_a_warning(lab, kube, control_plane, tmp_path):
    group, control = f"{kube.namespace}.example.com", f"--control={tmp_path}/s"

    def ask(*words):
        return run_command(*words, control, cwd=tmp_path).stdout

    def late_waits():
        return "has waited for" in ask("explain", "widgets", f"{kube.namespace}/late")

    flags = control, "--metrics-bind-address=127.0.0.1:0"
    operator = lab.run(SOURCE.replace("GROUP", group), *flags, rbac=True)
    kube.create(widget("maps", {"kind": "configmaps"}))
    lab.wait_for_records(names=[])
    kube.create(config_map("a", labels={"copy": ""}))
    lab.wait_for_records(names=["a"])

    kube.create(widget("late", {"kind": f"extras.{group}"}))
    eventually(late_waits)
    assert re.search(r"WAITING\n.*/late  No extras", ask("top"))
    status = json.loads(ask("status", "--json"))
    assert {check["state"] for check in status["checks"]} == {"ok"}
    address = "http://{}/metrics".format(re.search(r"/metrics.* on (\S+)\.\s", operator.log)[1])
    assert (
        'reconciler_waiting_keys{controller="widgets"} 1'
        in urllib.request.urlopen(address).read().decode()
    )

    control_plane.apply_objects([crd("Extra", group=group)])
    kube.create(custom_object("Extra", "x", group=group, labels={"copy": ""}))
    lab.wait_for_records(names=["x"])
    lab.wait_for_records(extra="started")
    kube.patch(f"extras.{group}", "x", {"metadata": {"annotations": {"test/paused": "true"}}})
    lab.wait_for_records(extra="stopped")
    kube.delete("crds", f"extras.{group}")
    eventually(late_waits)
    assert len(lab.records(extra="started")) == 1
    assert not re.search("WARNING|ERROR", operator.log)
