"""The example that monitors its objects, and the one whose keys share a connection."""

import socket
import sqlite3
from contextlib import closing

import pytest
import yaml
from support.command import run_command
from support.paths import ROOT

from reconciler.testing import eventually


@pytest.fixture
def start(control_plane, run_operator, tmp_path):
    def start(name, *flags, **env):
        target = ROOT / "examples" / name / f"{name}.py"
        crds = run_command("manifests", target, "--crds", cwd=tmp_path).stdout
        control_plane.apply_objects(list(yaml.safe_load_all(crds)))
        samples = list(yaml.safe_load_all((target.parent / "manifests/samples.yaml").read_text()))
        return run_operator(target, *flags, rbac=True, env=env), samples

    return start


def test_a_site_is_monitored_and_woken_from_outside(start, kube, tmp_path):
    _, [site] = start("uptime", INBOX=str(tmp_path))
    with socket.create_server(("127.0.0.1", 0), backlog=1000) as listening:
        site["spec"] |= {"port": listening.getsockname()[1], "seconds": 0.1}
        kube.create(site)
        eventually(lambda: kube.get("sites.uptime.example.com", "shop")["status"] == {"up": True})
        (tmp_path / kube.namespace).mkdir()
        (tmp_path / kube.namespace / "shop").touch()
        eventually(lambda: kube.get("sites.uptime.example.com", "shop")["status"]["deployed"])
    eventually(lambda: kube.get("sites.uptime.example.com", "shop")["status"]["up"] is False)
    kube.delete("sites.uptime.example.com", "shop")


def test_the_accounts_of_a_database_share_one_connection(start, kube, tmp_path):
    operator, samples = start("accounts", "--workers=3", DATABASES=str(tmp_path))

    def names():
        path = tmp_path / f"{kube.namespace}.shop.sqlite"
        with closing(sqlite3.connect(path)) as database:
            return {name for (name,) in database.execute("SELECT name FROM accounts")}

    many = [samples[0] | {"metadata": {"name": f"a{number}"}} for number in range(20)]
    for account in samples + many:
        kube.create(account)
    operator.wait_for_log("Connected to", count=2)
    eventually(lambda: len(names()) == 22)
    kube.delete("accounts.accounts.example.com", "till")
    eventually(lambda: "till" not in names())
    assert operator.log.count("Connected to") == 2
