"""Kubeconfigs and exec plugins, read in this process to save starting one for each case."""

import base64
import json
import os

import pytest
import yaml

from reconciler.errors import SetupError
from reconciler.kube.auth.grant import Keyring, LoginRequest
from reconciler.kube.auth.login import log_in

SERVER = "https://cluster.test:6443"  # Nothing here connects.
EXEC_API = "client.authentication.k8s.io/v1"
ANY_CERTIFICATE = b"""\
-----BEGIN CERTIFICATE-----
MIHGMHoCAQEwBQYDK2VwMA8xDTALBgNVBAMMBHRlc3QwIBcNMjYxMjI2MDcxOTQ0
WhgPMjEyNjEyMDIwNzE5NDRaMA8xDTALBgNVBAMMBHRlc3QwKjAFBgMrZXADIQAY
zcBcpD91v+H8F2ZTASc+Ox5l3IZhSF5vzcCMKT9JdDAFBgMrZXADQQCpZLCWbkrJ
c8iOcDRPuowf8+lE27Qgj4UjM8DdTlWV4GOpshFt6ItOZdZTkNlHKRvtgvTTseam
bxx1QOhufAEE
-----END CERTIFICATE-----
"""


def config(user=None, name="main", **cluster):
    cluster = {"server": SERVER} | {key.replace("_", "-"): value for key, value in cluster.items()}
    return {
        "current-context": name,
        "contexts": [{"name": name, "context": {"cluster": name, "user": name, "namespace": "ns"}}],
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": name, "user": user or {"token": "s3cret"}}],
    }


def plugin(script, **fields):
    return {"exec": {"apiVersion": EXEC_API, "command": "sh", "args": ["-c", script], **fields}}


def printing(**status):
    credential = {"apiVersion": EXEC_API, "kind": "ExecCredential", "status": status}
    return f"echo '{json.dumps(credential)}'"


def save(path, content):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else yaml.dump(content).encode())
    return str(path)


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    # To read the system's own certificates would be most of each test's time.
    monkeypatch.setenv("SSL_CERT_FILE", save(tmp_path / "system.crt", ANY_CERTIFICATE))
    for name in list(os.environ):
        if name == "KUBECONFIG" or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)

    def load(content=None, context=None):
        path = None if content is None else save(tmp_path / "config", content)
        request = LoginRequest(path, context, str(tmp_path / "account"), timeout=10)
        return Keyring(tmp_path).access_for(log_in(request))

    return load


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("text", [yaml.dump(config()), json.dumps(config(), indent="\t")], ids=len)
def test_files_saved_on_windows_or_as_json_work(load, text, encoding):
    access = load(text.replace("\n", "\r\n").encode(encoding))
    assert (access.server, access.namespace, access.authorization) == (
        SERVER,
        "ns",
        "Bearer s3cret",
    )


def test_several_files_merge_as_in_kubectl(load, tmp_path, monkeypatch):
    first = config(name="a") | {"users": None}
    second = config({"tokenFile": "token"}, name="a", server="https://loser.test")
    third = config(name="b", server="https://b.test")
    save(tmp_path / "two/token", b"from-file\r\n")
    paths = [save(tmp_path / "empty", b""), str(tmp_path / "absent"), save(tmp_path / "one", first)]
    paths += [save(tmp_path / "two/config", second), save(tmp_path / "three", third)]
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(paths))
    assert (load().server, load().authorization) == (SERVER, "Bearer from-file")
    assert load(context="b").server == "https://b.test"


def test_the_search_goes_from_kubeconfig_to_home_to_the_pod(load, tmp_path, monkeypatch):
    with pytest.raises(SetupError, match="No cluster is configured"):
        load()
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "::1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", "1")
    with pytest.raises(SetupError, match="automountServiceAccountToken"):
        load()
    files = {"token": b"pod", "namespace": b"own\n", "ca.crt": ANY_CERTIFICATE}
    for name, content in files.items():
        save(tmp_path / "account" / name, content)
    pod = load()
    assert (pod.server, pod.namespace, pod.authorization) == (
        "https://[::1]:1",
        "own",
        "Bearer pod",
    )
    with pytest.raises(SetupError, match="no kubeconfig to find context 'prod'"):
        load(context="prod")
    save(tmp_path / ".kube/config", b"apiVersion: v1\nkind: Config\nclusters: null\n")
    assert load() == pod
    save(tmp_path / ".kube/config", config())
    assert load().server == SERVER
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "typo"))
    with pytest.raises(SetupError, match="typo, which does not exist"):
        load()


@pytest.mark.parametrize(
    ("user", "authorization"),
    [
        ({"username": "me", "password": "p@ss"}, "Basic bWU6cEBzcw=="),
        ({"auth-provider": {"name": "oidc", "config": {"id-token": "jwt"}}}, "Bearer jwt"),
        (plugin(printing(token="minted")), "Bearer minted"),
        (plugin("exit 1") | {"token": "fixed"}, "Bearer fixed"),
    ],
)
def test_each_kind_of_user_gets_its_header(load, user, authorization):
    assert load(config(user)).authorization == authorization


def test_only_the_entries_in_use_are_checked(load):
    flawed = [{}, None, "text", {"name": ["a"]}, *[{"name": "twice", "user": 1, "cluster": 1}] * 2]
    content = config()
    for key in ("contexts", "clusters", "users"):
        content[key] += flawed
    assert load(content).authorization == "Bearer s3cret"


@pytest.mark.parametrize("word", ["y", "1e3", "089", "0o17", "123"])
def test_a_bare_word_is_text_where_only_text_can_be_meant(load, word):
    text = yaml.dump(config({"token": "WORD"}, name="WORD")).replace("ns\n", "WORD\n")
    access = load(text.replace("WORD", word).encode())
    assert (access.namespace, access.authorization) == (word, f"Bearer {word}")


def test_credentials_never_go_in_the_clear_for_want_of_a_scheme(load):
    assert load(config(server="cluster.test:6443")).server == SERVER
    assert load(config({"token": ""}, server="me:s3cret@cluster.test:6443")).server == SERVER


@pytest.mark.parametrize(
    ("stamp", "expiry"),
    [("1970-01-01T01:00:01.500000000+01:00", 1.5), ("0001-01-01T00:00:00Z", None)],
)
def test_a_plugins_expiry_is_read_as_go_writes_it(tmp_path, stamp, expiry):
    path = save(tmp_path / "config", config(plugin(printing(token="a", expirationTimestamp=stamp))))
    assert log_in(LoginRequest(path, None, "", timeout=10)).expires_at == expiry


def test_tls_settings_are_carried_over(load):
    access = load(config(tls_server_name="inner", insecure_skip_tls_verify=True))
    assert (access.tls_server_name, access.verify_tls) == ("inner", False)


def test_a_plugin_beside_the_kubeconfig_gets_its_settings(load, tmp_path):
    script = f'#!/bin/sh\necho "$KUBERNETES_EXEC_INFO" > "$OUT"\n{printing(token="minted")}'
    os.chmod(save(tmp_path / "bin/plugin", script.encode()), 0o700)
    env = [{"name": "OUT", "value": str(tmp_path / "info")}]
    load(config(plugin("", command="bin/plugin", env=env, provideClusterInfo=True)))
    assert json.loads((tmp_path / "info").read_text())["spec"]["cluster"] == {"server": SERVER}


@pytest.mark.parametrize(
    ("cluster", "no_proxy", "expected"),
    [
        ({}, "other.test", "http://env.test:3128"),
        ({}, "a.example, *.test", None),
        ({}, ".cluster.test, luster.test, cluster.test:443", "http://env.test:3128"),
        ({}, "TEST:6443", None),
        ({"server": "https://cluster.test"}, "cluster.test:443", None),
        ({"server": "https://10.1.2.3"}, "2.3, 10.1.2.3:1, ::/0", "http://env.test:3128"),
        ({"server": "https://[fd00::1]"}, "[fd00:0::1]:443", None),
        ({"server": "https://10.1.2.3"}, "10.0.0.0/8", None),
        ({"server": "https://127.0.0.1:1"}, "", None),
        ({"server": "https://localhost:1"}, "", None),
        ({"server": "http://cluster.test"}, "", None),
        ({"proxy_url": "http://own.test"}, "*", "http://own.test"),
    ],
)
def test_proxies_follow_gos_rules(load, monkeypatch, cluster, no_proxy, expected):
    monkeypatch.setenv("https_proxy", "env.test:3128")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert load(config(**cluster)).proxy == expected


NOT_PEM = base64.b64encode(b"s3cret").decode()
PASSWORD = [{"name": "PASSWORD", "value": "long-s3cret"}]
MISTAKES = {
    "is empty": b"# nothing\n",
    "at line 2": b"users:\n- token: s3cret: x\n",
    "not valid YAML": b"token: *s3cret\n",
    "wrong shape": b"s3cret",
    "not UTF-8": b"token: s3cret\xe9\xe9\n",
    "in cluster 'main': Expected `bool`": config(insecure_skip_tls_verify="s3cret"),
    "no context 'old'. Pass --context with one of: main": config() | {"current-context": "old"},
    "no current-context": config() | {"current-context": ""},
    "no cluster 'main'": config() | {"clusters": []},
    "no user 'main'": config() | {"users": []},
    "defines 'main' twice": config() | {"users": config()["users"] * 2},
    "not a valid URL": config(server="https://me:s3cret@host:port"),
    "SOCKS": config(proxy_url="socks5://me:s3cret@proxy.test"),
    "gone.crt cannot be read": config(certificate_authority="gone.crt"),
    "is not base64": config({"client-certificate-data": "s3cret!"}),
    "holds PEM certificates": config(certificate_authority_data=NOT_PEM),
    "PEM pair": config({"client-certificate-data": NOT_PEM, "client-key-data": NOT_PEM}),
    "line break": config({"token": "s3cret\nmore"}),
    "impersonates": config({"token": "s3cret", "as": "someone"}),
    "retired auth-provider": config({"auth-provider": {"name": "gcp"}}),
    "not found. Ask IT": config(plugin("", command="./absent", installHint="Ask IT")),
    "returned 3. bad": config(plugin("echo bad $PASSWORD >&2; exit 3", env=PASSWORD)),
    "did not print": config(plugin("echo s3cret")),
    "answered in 'v0'": config(plugin(printing(token="s3cret").replace(EXEC_API, "v0"))),
    "did not print an ExecCredential": config(plugin(printing(token=["s3cret"]))),
    "neither a token nor": config(plugin(printing(clientKeyData="s3cret"))),
    "needs a terminal": config(plugin("", interactiveMode="Always")),
}


@pytest.mark.parametrize("cause", MISTAKES)
def test_a_mistake_gets_one_line_that_quotes_no_secret(load, cause):
    with pytest.raises(SetupError) as refusal:
        load(MISTAKES[cause])
    message = str(refusal.value)
    assert cause in message
    assert "s3cret" not in message and "\n" not in message
