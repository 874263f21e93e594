"""Credentials through the real login process, as they rotate."""

import asyncio
import base64
import contextlib
import copy
import json
import os
from datetime import UTC, datetime, timedelta
from pathlib import Path
from time import monotonic
from types import SimpleNamespace

import psutil
import pytest
import uvloop
from support.loopback import admin_access, certificate_access
from support.processes import is_gone

from reconciler.errors import SetupError
from reconciler.kube.api_client import make_api_client
from reconciler.kube.async_client import AsyncClient
from reconciler.kube.auth import credentials as credentials_module
from reconciler.kube.auth.credentials import Credentials
from reconciler.kube.http import Request
from reconciler.kube.sync_client import SyncClient
from reconciler.local.credentials import write_kubeconfig
from reconciler.testing import eventually

EXEC_API = "client.authentication.k8s.io/v1"
NAMESPACES = Request("GET", "/api/v1/namespaces", {"limit": "1"})


@pytest.fixture
def credentials_for(control_plane, tmp_path, monkeypatch):
    monkeypatch.setattr(credentials_module, "FILE_CHECK_PERIOD", 0.02)
    (tmp_path / "run").mkdir(mode=0o700)

    def make(user, server=control_plane.server):
        path = write_kubeconfig(
            tmp_path / "config", server=server, ca_file=control_plane.ca_file, user=user
        )
        return Credentials(str(path), None, tmp_path / "run")

    return make


class Plugin:
    def __init__(self, folder):
        self._output, self._runs = folder / "output", folder / "runs"
        args = ["-c", 'echo >> "$1"; cat "$0"', str(self._output), str(self._runs)]
        self.user = {"exec": {"apiVersion": EXEC_API, "command": "sh", "args": args}}

    def gives(self, **status):
        credential = {"apiVersion": EXEC_API, "kind": "ExecCredential", "status": status}
        self._output.write_text(json.dumps(credential))

    @property
    def runs(self):
        return len(self._runs.read_text())


def is_accepted(access):
    with contextlib.closing(SyncClient(access)) as client:
        return client.send(NAMESPACES).ok


@contextlib.asynccontextmanager
async def changes_of(credentials):
    changes = asyncio.Queue()
    credentials.subscribe(changes.put_nowait)
    keeper = asyncio.create_task(credentials.keep_fresh())
    try:
        async with asyncio.timeout(30):
            yield changes
    finally:
        keeper.cancel()


def test_inline_certificates_become_private_files(credentials_for, control_plane, tmp_path):
    files = {"certificate": control_plane.client_cert_file, "key": control_plane.client_key_file}
    credentials = credentials_for(
        {f"client-{k}-data": base64.b64encode(v.read_bytes()).decode() for k, v in files.items()}
    )
    before = (tmp_path / "config").read_bytes()
    access = uvloop.run(credentials.load())
    assert is_accepted(access)
    assert os.stat(access.key_file).st_mode & 0o777 == 0o600
    assert (tmp_path / "config").read_bytes() == before


def test_rotated_files_are_noticed_without_a_login(
    credentials_for, control_plane, tmp_path, caplog
):
    token, cert, key = tmp_path / "token", tmp_path / "cert", tmp_path / "key"
    token.write_text("old")
    cert.write_bytes(control_plane.ca_file.read_bytes())
    key.write_bytes(control_plane.ca_file.with_suffix(".key").read_bytes())
    credentials = credentials_for(
        {"tokenFile": "token", "client-certificate": "cert", "client-key": "key"}
    )

    async def rotate():
        old = await credentials.load()
        (tmp_path / "config").unlink()  # Another login would fail.
        async with changes_of(credentials) as changes:
            token.write_text("new\n")
            assert (await changes.get()).authorization == "Bearer new"
            cert.write_bytes(control_plane.client_cert_file.read_bytes())
            await asyncio.to_thread(eventually, lambda: "matching" in caplog.text)
            assert credentials.access.cert_file == old.cert_file  # Half a pair is not handed out.
            key.write_bytes(control_plane.client_key_file.read_bytes())
            return old, await changes.get()

    old, new = uvloop.run(rotate())
    assert is_accepted(new)
    assert Path(old.cert_file).read_text().strip() == control_plane.ca_file.read_text().strip()


def test_a_plugin_is_rerun_ahead_of_expiry(credentials_for, control_plane, tmp_path, monkeypatch):
    plugin = Plugin(tmp_path)
    expiry = datetime.now(UTC) + timedelta(hours=1)
    plugin.gives(token="brief", expirationTimestamp=expiry.isoformat())
    credentials = credentials_for(plugin.user)

    async def renew():
        await credentials.load()
        almost_expired = SimpleNamespace(time=lambda: expiry.timestamp() - 60, monotonic=monotonic)
        monkeypatch.setattr(credentials_module, "time", almost_expired)
        plugin.gives(
            clientCertificateData=control_plane.client_cert_file.read_text(),
            clientKeyData=control_plane.client_key_file.read_text(),
        )
        async with changes_of(credentials) as changes:
            return await changes.get()

    renewed = uvloop.run(renew())
    assert renewed.authorization is None and is_accepted(renewed)


def test_many_401s_cause_one_login(credentials_for, control_plane, tmp_path, monkeypatch):
    monkeypatch.setattr(credentials_module, "FIRST_LOGIN_PAUSE", 30)
    plugin = Plugin(tmp_path)
    plugin.gives(token="revoked")
    credentials = credentials_for(plugin.user)

    async def storm():
        client = AsyncClient(await credentials.load(), credentials.refresh)
        plugin.gives(token=control_plane.token)
        async with client:
            responses = await asyncio.gather(*(client.send(NAMESPACES) for _ in range(10)))
        await credentials.refresh(credentials.access)  # Too soon for another.
        return responses

    assert all(response.ok for response in uvloop.run(storm()))
    assert plugin.runs == 2


def test_a_refresh_never_moves_to_another_cluster(credentials_for, tmp_path, caplog):
    credentials = credentials_for({"token": "first"})

    async def refresh():
        old = await credentials.load()
        credentials_for({"token": "second"}, server="https://127.0.0.1:1")
        config = json.loads((tmp_path / "config").read_text())
        (tmp_path / "config").write_text(json.dumps(config | {"current-context": "elsewhere"}))
        return old, await credentials.refresh(old)

    old, new = uvloop.run(refresh())
    assert new == old
    assert "names another server" in caplog.text


def test_a_hung_plugin_is_killed_at_the_deadline(credentials_for, tmp_path, monkeypatch):
    args = ["-c", 'echo $$ > "$0"; exec sleep 600', str(tmp_path / "pid")]
    credentials = credentials_for({"exec": {"apiVersion": EXEC_API, "command": "sh", "args": args}})
    deadlines, timeout = [], asyncio.timeout
    monkeypatch.setattr(asyncio, "timeout", lambda s: deadlines.append(timeout(s)) or deadlines[-1])

    def find_plugin():
        pid = (tmp_path / "pid").exists() and (tmp_path / "pid").read_text()
        return pid and psutil.Process(int(pid))

    async def hang():
        loading = asyncio.create_task(credentials.load())
        process = await asyncio.to_thread(eventually, find_plugin)
        deadlines[0].reschedule(0)  # Rather than wait it out.
        with pytest.raises(SetupError, match="did not finish"):
            await loading
        return process

    process = uvloop.run(hang())
    assert eventually(lambda: is_gone(process.pid))


def test_the_official_client_follows_tokens_and_certificates(control_plane, service_account):
    from kubernetes.client import ApiClient, AuthenticationV1Api

    def user_of(client):
        return AuthenticationV1Api(client).create_self_subject_review({}).status.user_info.username

    latest = [certificate_access(control_plane)]
    client = make_api_client(lambda: latest[-1])
    assert user_of(client) == "certificate-admin"
    latest.append(admin_access(control_plane))
    assert user_of(client) == "admin"
    copied = ApiClient(copy.deepcopy(client.configuration))
    latest.append(admin_access(control_plane, authorization=f"Bearer {service_account().token}"))
    assert user_of(client).endswith(":operator") and user_of(copied).endswith(":operator")
