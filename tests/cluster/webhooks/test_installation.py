"""What `reconciler manifests` prints, served by two replicas behind a Service."""

import base64
import contextlib
import json
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml
from support.accounts import create_account_token
from support.command import run_command
from support.objects import config_map
from support.webhooks import Balancer, port_of

from reconciler import ApiError
from reconciler.testing import eventually

CONFIGURATIONS = "mutatingwebhookconfigurations"
SOURCE = """
    from reconciler import Deny, Operator

    app = Operator("marker", namespaces={!r})

    # As it stands, this name is legal neither in a path nor for a webhook.
    @app.mutate("configmaps", labels="wanted")
    def _set_Mark(review, ctx):
        review.object["data"] = dict(mark="yes")

    def refuse(review, ctx):
        raise Deny("Never")

    for kind in ("pods", "deployments.apps", "serviceaccounts", "services", "secrets", "leases"):
        app.validate(kind, name=kind, labels="!free")(refuse)
    app.validate("pods", name="binding", subresource="binding")(refuse)

    app.reconcile("configmaps", name="a", labels="held", finalize=lambda *_: None)(lambda *_: None)
"""


@pytest.fixture
def home(kube):
    """A client for the operator's own namespace."""
    name = f"{kube.namespace}-home"
    kube.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
    yield kube.in_namespace(name)
    with contextlib.suppress(ApiError):
        kube.delete(CONFIGURATIONS, f"marker.{name}")
        kube.delete("validatingwebhookconfigurations", f"marker.{name}")
    kube.delete("namespaces", name)


@pytest.fixture
def balancer():
    with contextlib.closing(Balancer()) as balancer:
        yield balancer


@pytest.fixture
def start(lab, kube, home, balancer, control_plane, run_operator):
    target = lab.write(SOURCE.format([kube.namespace, home.namespace]))
    options = ["--image=a", "-n", home.namespace]
    printed = run_command("manifests", target, *options, cwd=lab.directory).stdout
    token = create_account_token(home, "marker")
    for obj in yaml.safe_load_all(printed):
        if obj["kind"] == "Service":  # No cluster IP leads anywhere on this machine.
            obj["spec"] = {"type": "ExternalName", "externalName": "localhost"}
        for webhook in obj.get("webhooks", ()):
            webhook["clientConfig"]["service"]["port"] = balancer.port
        if obj["kind"] == "Deployment":
            [container] = obj["spec"]["template"]["spec"]["containers"]
            assert container["readinessProbe"]["httpGet"]["path"] == "/readyz/webhooks"
            assert obj["spec"]["replicas"] == 2
            assert "podAntiAffinity" in obj["spec"]["template"]["spec"]["affinity"]
            obj["spec"]["replicas"] = 0
        home.apply(obj)
    kubeconfig = control_plane.kubeconfig_for({"token": token}, home.namespace)

    def start():
        flags = ["--leader-elect", "--health-probe-bind-address=127.0.0.1:0"]
        env = {"RECONCILER_WEBHOOK_URL": ""}
        balancer.replicas.append(run_operator(target, *flags, env=env, kubeconfig=kubeconfig))
        return balancer.replicas[-1]

    return start


def create(kube, name):
    body = config_map(name, labels={"wanted": "yes"})
    path = f"/api/v1/namespaces/{kube.namespace}/configmaps"
    return json.loads(kube.request("POST", path, body, query={"dryRun": "All"}, retry=False))


def served_by(replica):
    return ssl.get_server_certificate(("127.0.0.1", port_of(replica)))


def test_no_review_fails_in_a_rolling_restart_or_a_rotation(start, balancer, kube, home):
    def bundle():
        [webhook] = kube.get(CONFIGURATIONS, f"marker.{home.namespace}")["webhooks"]
        return base64.b64decode(webhook["clientConfig"].get("caBundle", ""))

    def keep_creating():
        count = 0
        while not done.wait(0.01):
            assert create(kube, "a")["data"] == {"mark": "yes"}
            count += 1
        return count

    old = [start(), start()]
    eventually(lambda: len(balancer.ready) == 2, timeout=60)
    first = served_by(old[0])
    assert served_by(old[1]) == first and bundle().count(b"BEGIN") == 1
    assert create(home, "a")["data"] == {"mark": "yes"}
    assert home.get("poddisruptionbudgets", "marker")["spec"]["maxUnavailable"] == 1

    done = threading.Event()
    with ThreadPoolExecutor() as thread, contextlib.ExitStack() as ending:
        ending.callback(done.set)
        creating = thread.submit(keep_creating)
        home.patch("secrets", "marker-webhook-tls", {"data": {"ca.key": None}})
        for replica in old:
            new = start()
            eventually(lambda new=new: new in balancer.ready, timeout=60)
            assert replica.stop() == 0
        eventually(lambda: first not in map(served_by, balancer.replicas[2:]), timeout=60)
        assert bundle().count(b"BEGIN") == 2
    assert creating.result() > 100

    right, path = bundle(), "/webhooks/0/clientConfig/caBundle"
    kube.patch(CONFIGURATIONS, f"marker.{home.namespace}", [{"op": "remove", "path": path}])
    eventually(lambda: bundle() == right)
    assert not any("PRIVATE" in one.log for one in balancer.replicas)


def test_while_no_replica_runs_only_what_starts_one_is_admitted(start, home):
    def pod(name, labels):
        spec = {"containers": [{"name": "a", "image": "a"}], "serviceAccountName": "marker"}
        head = {"apiVersion": "v1", "kind": "Pod"}
        return head | {"metadata": {"generateName": name, "labels": labels}, "spec": spec}

    def is_refused(path, body):
        with pytest.raises(ApiError, match="failed calling webhook"):
            home.request("POST", path, body, query={"dryRun": "All"}, retry=False)
        return True

    pods = f"/api/v1/namespaces/{home.namespace}/pods"
    eventually(lambda: is_refused(pods, pod("marker-", {})))
    deployment = home.patch("deployments", "marker", {"metadata": {"annotations": {"a": "b"}}})
    ours = home.create(pod("marker-1-", deployment["spec"]["template"]["metadata"]["labels"]))
    theirs = home.create(pod("web-", {"free": "yes"}))
    binding = {"apiVersion": "v1", "kind": "Binding", "target": {"name": "a"}}
    for one in (theirs, ours):
        name = one["metadata"]["name"]
        request = f"{pods}/{name}/binding", binding | {"metadata": {"name": name}}
        assert is_refused(*request) if one is theirs else home.request("POST", *request)
    home.patch("pods", name, {"metadata": {"annotations": {"a": "b"}}})
    home.request("DELETE", pods, query={"gracePeriodSeconds": "0"})


def test_release_removes_the_hooks_that_would_refuse_its_writes(start, lab, kube, control_plane):
    operator = start()
    port_of(operator)
    eventually(lambda: _tries(lambda: create(kube, "a")))
    kube.create(config_map("a", labels={"wanted": "yes", "held": "yes"}))
    eventually(lambda: kube.get("configmaps", "a")["metadata"]["finalizers"])
    assert operator.stop() == 0
    options = ["--yes", f"--kubeconfig={control_plane.kubeconfig}"]
    done = run_command("release", "operator_under_test.py", *options, cwd=lab.directory)
    assert done.returncode == 0, done.stderr
    assert "delete the MutatingWebhookConfiguration marker." in done.stdout
    assert "finalizers" not in kube.get("configmaps", "a")["metadata"]


def _tries(request):
    with contextlib.suppress(ApiError):
        return request()
