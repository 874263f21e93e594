"""Credentials change under a running operator. Its watches and its workers' writes both follow."""

import json
import subprocess
from datetime import UTC, datetime, timedelta

import pytest
from support.objects import widget
from support.operators import MIRROR

from reconciler.local.binaries import find_binaries
from reconciler.testing import eventually

EXEC_API = "client.authentication.k8s.io/v1"


def replace_file(path, text):
    draft = path.with_suffix(".draft")
    draft.write_text(text)
    draft.replace(path)


def plugin_that_prints(path):
    return {"exec": {"apiVersion": EXEC_API, "command": "cat", "args": [str(path)]}}


def exec_credential(**status):
    return json.dumps({"apiVersion": EXEC_API, "kind": "ExecCredential", "status": status})


def reconcile(kube, name):
    kube.create(widget(name, {"size": 1}))
    eventually(lambda: kube.get("widgets", name)["status"], timeout=60)


@pytest.mark.parametrize("source", ["token file", "exec plugin"])
def test_a_token_that_is_revoked_is_replaced(lab, kube, proxy, service_account, tmp_path, source):
    tokens = []
    for name in ("first", "second", "third"):
        account = service_account(name)
        account.grant("widgets.example.com", ["list", "watch"])
        account.grant("widgets.example.com/status", ["patch"])
        tokens.append(account.token)
    first, second, third = tokens
    path = tmp_path / "credential"

    def rotate(old, new):
        replace_file(path, new if source == "token file" else exec_credential(token=new))
        if old:
            proxy.on(token=old).answer(401)

    rotate(None, first)
    user = {"tokenFile": str(path)} if source == "token file" else plugin_that_prints(path)
    operator = lab.run(MIRROR, "--workers", 2, kubeconfig=proxy.kubeconfig_for(user))
    reconcile(kube, "a")

    rotate(first, second)  # The open watch goes on, so a worker is the first to be refused.
    reconcile(kube, "b")
    assert proxy.requests("patch", "widgets/b", token=second)
    assert [run["attempt"] for run in lab.records(name="b")] == [1]

    rotate(second, third)  # And now the watch.
    proxy.watch("widgets").end()
    proxy.watch("widgets", token=third, timeout=60)
    for name in "cdef":
        reconcile(kube, name)
    assert proxy.requests("patch", "widgets/[c-f]", token=third)
    assert not proxy.requests("patch", "widgets/[c-f]", token=second)
    assert operator.stop() == 0
    assert not any(token in operator.log for token in tokens)


OFFICIAL_CLIENT = """
    from kubernetes.client import CoreV1Api

    @app.reconcile("widgets")
    def widgets(obj, ctx):
        CoreV1Api(ctx.api_client).list_namespaced_config_map(obj["metadata"]["namespace"])
        record(attempt=ctx.attempt)
"""


def test_a_401_for_the_official_client_reruns_the_plugin(
    lab, kube, proxy, control_plane, service_account, tmp_path
):
    old, path = service_account("old"), tmp_path / "credential"
    old.grant("widgets.example.com", ["list", "watch"])
    replace_file(path, exec_credential(token=old.token))
    lab.run(OFFICIAL_CLIENT, kubeconfig=proxy.kubeconfig_for(plugin_that_prints(path)))
    replace_file(path, exec_credential(token=control_plane.token))
    proxy.on(path="configmaps", token=old.token).answer(401)
    kube.create(widget("a"))
    assert lab.wait_for_records()[0]["attempt"] == 1


def issue_certificate(control_plane, account, folder):
    """A client certificate that speaks for the account."""
    user = f"system:serviceaccount:{account.admin.namespace}:{account.name}"
    (folder / "request.cnf").write_text("[req]\ndistinguished_name = subject\n[subject]\n")
    authority = ["-CA", control_plane.client_cert_file, "-CAkey", control_plane.client_key_file]
    for arguments, paths in (
        ("ecparam -name prime256v1 -genkey -noout -out user.key", []),
        (f"req -new -config request.cnf -key user.key -subj /CN={user} -out user.csr", []),
        ("x509 -req -in user.csr -set_serial 1 -days 1 -out user.crt", authority),
    ):
        command = [find_binaries().openssl, *arguments.split(), *paths]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return {
        "clientCertificateData": (folder / "user.crt").read_text(),
        "clientKeyData": (folder / "user.key").read_text(),
    }


WHO_AM_I = """
    from reconciler import Requeue

    @app.reconcile("widgets")
    def widgets(obj, ctx):
        review = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
        status = ctx.create(review | {"metadata": {}}, owned=False)["status"]
        user = status["userInfo"]["username"].rpartition(":")[2]
        record(user=user)
        return Requeue(after=0.25) if user == "old" else None

    @app.reconcile("gadgets")
    def gadgets(obj, ctx):
        ctx.patch(obj, {"spec": {"seen": True}})
"""


def test_an_exec_plugins_certificate_is_replaced_before_it_expires(
    lab, kube, control_plane, service_account, tmp_path
):
    old, new = service_account("old"), service_account("new")
    for account in (old, new):
        account.grant("widgets.example.com", ["list", "watch"])
    # So gadgets are seen and written only on connections that carry the new certificate.
    new.grant("gadgets.example.com", ["list", "watch", "patch"])
    kube.create(widget("a"))
    kube.create(widget("a") | {"kind": "Gadget"})
    path = tmp_path / "credential"
    expiry = (datetime.now(UTC) + timedelta(seconds=8)).isoformat()
    certificate = issue_certificate(control_plane, old, tmp_path)
    replace_file(path, exec_credential(**certificate, expirationTimestamp=expiry))
    kubeconfig = control_plane.kubeconfig_for(plugin_that_prints(path))
    operator = lab.run(WHO_AM_I, kubeconfig=kubeconfig)
    lab.wait_for_records(user="old")
    operator.wait_for_log("Cannot watch gadgets.*:old")

    replace_file(path, exec_credential(**issue_certificate(control_plane, new, tmp_path)))
    lab.wait_for_records(user="new", timeout=90)
    eventually(lambda: kube.get("gadgets", "a")["spec"]["seen"], timeout=60)
    assert len({run["pid"] for run in lab.records()}) == 1
    assert operator.stop() == 0
    assert "PRIVATE KEY" not in operator.log
