"""Installing the control plane on other platforms, with a folder in conda-forge's place.

The installer always asks for the platform that it runs on. So a test puts what another platform
has under this platform's name, and the tested version under a name that is not this platform's.
"""

import functools
import hashlib
import io
import json
import socket
import subprocess
import sys
import tarfile

import pytest

from reconciler.errors import SetupError
from reconciler.local import packages
from reconciler.local.binaries import KUBERNETES_VERSION, find_binaries

PROGRAMS = {
    "kubernetes-server": ["kube-apiserver", "kube-controller-manager"],
    "kubernetes-client": ["kubectl"],
    "etcd": ["etcd"],
    "openssl": ["openssl"],
}


@functools.cache
def this_platform():
    program = "import rattler; print(rattler.Subdir.current())"
    return subprocess.check_output([sys.executable, "-c", program], text=True).strip()


def write_package(folder, name, version, depends):
    """Each of its programs prints the version. Returns its entry in the index."""
    record = {"name": name, "version": version, "build": "0", "build_number": 0}
    record |= {"depends": list(depends), "subdir": folder.name}
    files = {f"bin/{program}": f"#!/bin/sh\necho {version}\n" for program in PROGRAMS[name]}
    paths = [{"_path": path, "path_type": "hardlink"} for path in files]
    files["info/paths.json"] = json.dumps({"paths": paths, "paths_version": 1})
    files["info/index.json"] = json.dumps(record)
    archive = folder / f"{name}-{version}-0.tar.bz2"
    with tarfile.open(archive, "w:bz2") as tar:
        for path, text in files.items():
            member = tarfile.TarInfo(path)
            member.size, member.mode = len(text), 0o755
            tar.addfile(member, io.BytesIO(text.encode()))
    return {archive.name: record | {"sha256": hashlib.sha256(archive.read_bytes()).hexdigest()}}


def write_platform(folder, servers, clients=None, etcd=("3.6.4",), needs=()):
    folder.mkdir(parents=True)
    versions = {"kubernetes-server": servers, "kubernetes-client": clients or servers}
    index = {}
    for name, built in (versions | {"etcd": etcd, "openssl": ["3.5.0"]}).items():
        for version in built:
            index |= write_package(folder, name, version, needs)
    (folder / "repodata.json").write_text(json.dumps({"packages": index}))


@pytest.fixture
def channel(tmp_path, monkeypatch):
    """The folder for this platform's builds, which does not exist yet."""
    root = tmp_path / "channel"
    write_platform(root / "win-64", [KUBERNETES_VERSION])
    (root / "noarch").mkdir()
    (root / "noarch" / "repodata.json").write_text('{"packages": {}}')
    monkeypatch.setattr(packages, "CHANNEL", root.as_uri())
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.delenv("KUBEBUILDER_ASSETS", raising=False)
    return root / this_platform()


def version_of(program):
    return subprocess.check_output([program], text=True).strip()


def refusal():
    with pytest.raises(SetupError, match="set KUBEBUILDER_ASSETS to a folder") as raised:
        find_binaries()
    return str(raised.value)


def test_the_tested_version_is_taken_where_it_is_built(channel, capsys):
    write_platform(channel, ["1.33.4", KUBERNETES_VERSION, "1.34.9", "1.37.3"])
    assert version_of(find_binaries().api_server) == KUBERNETES_VERSION
    assert "not available" not in capsys.readouterr().err


@pytest.mark.parametrize(
    ("servers", "taken"),
    [
        pytest.param(["1.33.4", "1.35.0", "1.35.2", "1.37.3"], "1.35.2", id="later, as on arm64"),
        pytest.param(["1.25.3", "1.30.3", "1.31.4"], "1.31.4", id="earlier, as on an Intel Mac"),
        pytest.param(["1.34.1", "1.35.0"], "1.34.1", id="another patch"),
        pytest.param(["1.50.0"], "1.50.0", id="far later"),
    ],
)
def test_the_nearest_version_stands_in_for_a_missing_one(channel, capsys, servers, taken):
    write_platform(channel, servers, clients=[*servers, KUBERNETES_VERSION[:-1] + "0"])
    binaries = find_binaries()
    assert version_of(binaries.api_server) == version_of(binaries.kubectl) == taken
    assert (
        f"Installed kubernetes-server {taken}, since the tested version, {KUBERNETES_VERSION}, "
        f"is not available for this machine ({this_platform()})."
    ) in capsys.readouterr().err
    assert find_binaries() == binaries
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(
    ("builds", "missing"),
    [
        pytest.param(None, "kubernetes-server", id="unknown platform"),
        pytest.param({"servers": ["1.25.3"]}, "kubernetes-server >=1.29", id="too old"),
        pytest.param({"servers": ["1.35.2"], "etcd": ["3.3.15"]}, "etcd", id="no usable etcd"),
        pytest.param(
            {"servers": [KUBERNETES_VERSION], "needs": ["__glibc >=99"]}, "__glibc", id="other libc"
        ),
    ],
)
def test_a_missing_build_is_not_blamed_on_the_network(channel, builds, missing):
    if builds:
        write_platform(channel, **builds)
    message = refusal()
    assert f"has no build for this machine ({this_platform()})" in message
    assert missing in message
    assert "reach" not in message


def test_a_channel_that_cannot_be_reached_is_not_taken_for_an_empty_one(channel, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with socket.socket() as closed:  # Bound and not listening, so it refuses every connection.
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setattr(packages, "CHANNEL", f"http://127.0.0.1:{closed.getsockname()[1]}/c")
        message = refusal()
    assert "Check that this machine can reach" in message
    assert "no build" not in message


def test_a_failed_download_is_tried_again_and_takes_no_other_version(channel):
    write_platform(channel, [KUBERNETES_VERSION, "1.35.2"])
    archive = channel / f"kubernetes-server-{KUBERNETES_VERSION}-0.tar.bz2"
    away = archive.rename(channel / "away")
    assert "no build" not in refusal()
    away.rename(archive)
    assert version_of(find_binaries().api_server) == KUBERNETES_VERSION
