"""The real kubectl and our login read one kubeconfig, and each calls a small server."""

import contextlib
import json
import os
import shutil
import subprocess
import sys

import pytest
from support.authorities import issue_chain
from support.loopback import Scripted, answer

from reconciler.kube.auth.grant import Keyring, LoginRequest
from reconciler.kube.auth.login import log_in
from reconciler.kube.http import Request
from reconciler.kube.sync_client import SyncClient
from reconciler.local.binaries import find_binaries
from reconciler.local.credentials import exported_kubeconfig, write_kubeconfig

EXEC_API = "client.authentication.k8s.io/v1beta1"
CLUSTER = "server: https://HOST, certificate-authority: root.crt"


def config(user="token: a", cluster=CLUSTER, *, clusters="", users="", contexts=""):
    return f"""\
current-context: main
clusters: [{{name: main, cluster: {{{cluster}}}}}, {clusters}]
users: [{{name: main, user: {{{user}}}}}, {users}]
contexts: [{{name: main, context: {{cluster: main, user: main}}}}, {contexts}]
"""


def plugin(script, fields="", command="sh"):
    return (
        f"exec: {{apiVersion: {EXEC_API}, command: {command}, "
        f"args: [-c, {json.dumps(script)}, null], {fields}}}"
    )


CREDENTIAL = {"apiVersion": EXEC_API, "kind": "ExecCredential", "status": {"token": "a"}}
MINT = f"echo '{json.dumps(CREDENTIAL)}'"
SCRIPT_IN_YAML = rf"printf 'apiVersion: {EXEC_API}\nkind: ExecCredential\nstatus:\n  token: a\n'"
KUBECONFIGS = {
    "unused entries without names": config(
        clusters="{cluster: {server: x}}", users="{user: {token: b}}", contexts="{context: {}}"
    ),
    "null entries": config(clusters="null", users="null", contexts="null"),
    "an unused plugin without a command": config(users="{name: b, user: {exec: {env: [{}]}}}"),
    "an unused provider without a name": config(users="{name: b, user: {auth-provider: {}}}"),
    "another list's key in an entry": config(users="{name: b, cluster: elsewhere}"),
    "a nameless user for a context without one": config(users="{user: {token: b}}").replace(
        ", user: main", ""
    ),
    "a second document": config() + "---\n" + config("token: b"),
    "an empty last document": config() + "--- # nothing\n\n",
    "y for true": config(cluster="server: https://HOST, insecure-skip-tls-verify: y"),
    "a token like a time": config("token: 22:30"),
    "tabs": config().replace(": main\n", ":\tmain\t\n"),
    "a merge after a key": config("token: a, <<: {token: b}"),
    "a token beside its file": config("token: a, tokenFile: token"),
    "a token beside a missing file": config("token: a, tokenFile: absent"),
    "a token beside a provider": config(
        "token: a, auth-provider: {name: oidc, config: "
        "{id-token: b, client-id: c, idp-issuer-url: 'https://HOST'}}"
    ),
    "a key without a certificate": config("token: a, client-key: absent"),
    "a password in the URL": config(
        "client-certificate: root.crt, client-key: root.key", CLUSTER.replace("//", "//me:p%40ss@")
    ),
    "a path with a query": config(cluster="server: 'https://HOST/k8s/?a=b', " + CLUSTER[22:]),
    "a path out of a linked folder": config("tokenFile: ../beside-link"),
    "plain HTTP without a scheme": config("", "server: 'PLAIN'"),
    "plain HTTP without its user": config("", "server: 'http://PLAIN'").replace(
        "user: main", "user: gone"
    ),
    "a plugin that prints YAML": config(plugin(SCRIPT_IN_YAML)),
    "a plugin that is not in its own PATH": config(
        plugin(MINT, "env: [{name: PATH, value: /nowhere}]")
    ),
    "a plugin that writes Latin-1 to stderr": config(plugin(rf"printf '\351' >&2; {MINT}")),
}


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    folder = tmp_path_factory.mktemp("certificates")
    return folder, issue_chain(folder)


class Rig:
    def __init__(self, folder, secure, plain):
        self.folder, self.secure, self.plain = folder, secure, plain

    def save(self, text):
        text = text.replace("HOST", f"127.0.0.1:{self.secure.server_port}")
        path = self.folder / "config"
        path.write_text(text.replace("PLAIN", f"127.0.0.1:{self.plain.server_port}"))
        return path

    def request_by_kubectl(self, path):
        command = [find_binaries().kubectl, "--kubeconfig", path, "version"]
        command += ["--cache-dir", self.folder / "cache"]
        result = subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL)
        assert result.returncode == 0, result.stderr
        return self._only_request()

    def request_by_us(self, path):
        access = Keyring(self.folder).access_for(log_in(LoginRequest(str(path), None, "", 10)))
        assert not set("@?") & set(access.server)  # It is shown in logs, and paths are added to it.
        with contextlib.closing(SyncClient(access)) as client:
            client.send(Request("GET", "/version"), retry=False)
        return self._only_request()

    def _only_request(self):
        [request] = self.secure.seen + self.plain.seen
        self.secure.seen, self.plain.seen = [], []
        return request.path.partition("?")[0], request.headers["Authorization"]


@pytest.fixture
def rig(certificates, tmp_path):
    folder = tmp_path / "link"
    folder.symlink_to(shutil.copytree(certificates[0], tmp_path / "deep/target"))
    (folder / "token").write_text("from-file\n")
    (tmp_path / "beside-link").write_text("beside-link")
    version = answer(body=b'{"gitVersion": "v1.34.0"}')
    with Scripted(version, tls=certificates[1]) as secure, Scripted(version) as plain:
        yield Rig(folder, secure, plain)


@pytest.mark.parametrize("case", KUBECONFIGS)
def test_we_send_what_kubectl_sends(rig, case):
    path = rig.save(KUBECONFIGS[case])
    assert rig.request_by_kubectl(path) == rig.request_by_us(path)


def test_a_plugin_is_told_what_kubectl_tells_it(rig):
    own = "{name: client.authentication.k8s.io/exec, extension: {a: [y, 1e3, 22:30], b: null}}"
    cluster = f"{CLUSTER}, disable-compression: true, extensions: [{{extension: {{}}}}, {own}]"
    told = rig.folder / "told"
    script = f"""printf '%s\\n' "$KUBERNETES_EXEC_INFO" >> '{told}'; {MINT}"""
    path = rig.save(config(plugin(script, "provideClusterInfo: true"), cluster))
    assert rig.request_by_kubectl(path) == rig.request_by_us(path)
    by_kubectl, by_us = map(json.loads, filter(None, told.read_text().splitlines()))
    assert by_us == by_kubectl


def test_a_plugin_may_leave_a_program_running(rig):
    """It holds on to stderr, as a browser for the login would. It ends when we write to it."""
    os.mkfifo(gate := rig.folder / "gate")
    script = f"(read line < '{gate}') > /dev/null & {MINT}"
    login = [sys.executable, "-m", "reconciler.kube.auth.login"]
    request = {"kubeconfig": str(rig.save(config(plugin(script)))), "context": None}
    request |= {"service_account": "", "timeout": 20}
    try:
        options = {"capture_output": True, "text": True, "start_new_session": True}
        result = subprocess.run(login, input=json.dumps(request), **options)
        assert '"type":"Grant"' in result.stdout
    finally:
        with contextlib.suppress(OSError):  # Nobody reads it if the login timed out.
            os.close(os.open(gate, os.O_WRONLY | os.O_NONBLOCK))


def test_kubectl_reads_the_kubeconfigs_that_we_write(rig):
    folder = rig.folder / "😀 \x85 \x7f \u2028 é"
    folder.mkdir()
    (folder / "token").write_text("y")
    path = write_kubeconfig(
        folder / "config",
        server=rig.secure.url,
        ca_file=shutil.copy(rig.folder / "root.crt", folder),
        user={"tokenFile": str(folder / "token")},
    )
    with exported_kubeconfig(path, rig.folder / "exported"):
        for each in (path, rig.folder / "exported"):
            assert (
                rig.request_by_kubectl(each) == rig.request_by_us(each) == ("/version", "Bearer y")
            )
    assert not (rig.folder / "exported").exists()
