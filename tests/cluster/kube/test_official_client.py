"""`ctx.api_client` and `kubernetes.stream` beside our own client, on small servers."""

import base64
import contextlib
import ssl

import pytest
import urllib3.connection
from kubernetes.client import ApiException, CoreV1Api
from kubernetes.stream import stream
from msgspec.structs import replace
from support.authorities import issue_chain
from support.loopback import Scripted, answer, tunnel

from reconciler.kube.access import Access
from reconciler.kube.api_client import make_api_client
from reconciler.kube.auth.grant import CredentialSource, Grant, Keyring
from reconciler.kube.http import NoAnswer, Request
from reconciler.kube.sync_client import SyncClient

JSON = {"Content_Type": "application/json"}


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    folder = tmp_path_factory.mktemp("certificates")
    return folder, issue_chain(folder)


@pytest.fixture(params=["as installed", "as from Python 3.13"])
def _strictness(request, monkeypatch):
    create = urllib3.connection.create_urllib3_context

    def create_strict(*args, **kwargs):
        context = create(*args, **kwargs)
        context.verify_flags |= ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN
        return context

    if request.param != "as installed":
        monkeypatch.setattr(urllib3.connection, "create_urllib3_context", create_strict)


def requests_that_arrive(server, access):
    """Of one each by our client, the official one and a stream, which the server then refuses."""
    arrived = []

    @contextlib.contextmanager
    def attempt(name, *errors):
        server.seen.clear()
        with contextlib.suppress(*errors):
            yield
        arrived.extend(name for _ in server.seen)

    with attempt("ours", NoAnswer), contextlib.closing(SyncClient(access)) as client:
        client.send(Request("GET", "/"), retry=False)
    with make_api_client(lambda: access) as official:
        core = CoreV1Api(official)
        with attempt("official", ApiException, urllib3.exceptions.HTTPError):
            core.read_namespace("a")
        with attempt("stream", ApiException):
            stream(core.connect_get_namespaced_pod_exec, "a", "b", command=["true"])
    return arrived


@pytest.mark.usefixtures("_strictness")
@pytest.mark.parametrize(
    ("authority", "system", "settings", "trusted"),
    [
        ("root", "stranger", {}, True),
        ("middle", "stranger", {}, True),
        (None, "root", {}, True),
        (None, "stranger", {"verify_tls": False}, True),
        (None, "stranger", {}, False),
        ("stranger", "root", {}, False),
        ("middle", "root", {"tls_server_name": "another.test"}, False),
    ],
)
@pytest.mark.filterwarnings("ignore::urllib3.exceptions.InsecureRequestWarning")
def test_all_clients_trust_the_same(
    certificates, tmp_path, monkeypatch, authority, system, settings, trusted
):
    folder, tls = certificates
    monkeypatch.setenv("SSL_CERT_FILE", str(folder / f"{system}.crt"))
    monkeypatch.setenv("no_proxy", "*")
    source = authority and CredentialSource("CA", path=str(folder / f"{authority}.crt"))
    with Scripted(answer(404, **JSON), tls=tls) as server:
        grant = Grant(access=replace(server.access, **settings), authority=source)
        arrived = requests_that_arrive(server, Keyring(tmp_path).access_for(grant))
    assert arrived == (["ours", "official", "stream"] if trusted else [])


@pytest.mark.usefixtures("_strictness")
@pytest.mark.parametrize("secure", [False, True])
def test_a_proxy_is_trusted_and_gets_its_password(certificates, monkeypatch, secure):
    folder, tls = certificates
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    with (
        Scripted(answer(404, **JSON), tls=tls) as server,
        Scripted(tunnel, tls=tls if secure else None) as proxy,
    ):
        url = proxy.url.replace("//", "//me:s3cret@")
        access = Access(server=server.url, ca_file=str(folder / "root.crt"), proxy=url)
        arrived = requests_that_arrive(server, access)
    assert arrived == ["ours", "official"] + ["stream"] * (not secure)  # It has no TLS for proxies.
    password = "Basic " + base64.b64encode(b"me:s3cret").decode()
    assert {seen.headers["Proxy-Authorization"] for seen in proxy.seen} == {password}


@pytest.mark.parametrize(
    ("renewed", "own", "sent"),
    [("new", None, ["old", "new"]), ("old", None, ["old"]), ("new", "own", ["own"])],
)
def test_a_401_is_repeated_once_if_our_credentials_have_changed(renewed, own, sent):
    with Scripted(answer(401, **JSON)) as server:
        latest = [replace(server.access, authorization="old")]
        client = make_api_client(
            lambda: latest[-1], lambda old: latest.append(replace(old, authorization=renewed))
        )
        auth = own and {"in": "header", "type": "api_key", "key": "authorization", "value": own}
        with client, pytest.raises(ApiException, match="401"):
            CoreV1Api(client).read_namespace("a", _request_auth=auth)
    assert [seen.headers["Authorization"] for seen in server.seen] == sent
