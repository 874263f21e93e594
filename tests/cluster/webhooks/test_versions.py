"""The examples with hooks, and the guide's way from one version of a CRD to the next."""

import base64
import json
import shlex
import subprocess

import pytest
import yaml
from support.command import run_command
from support.paths import ROOT
from support.webhooks import admission, port_of, post

from reconciler import ApiError
from reconciler.errors import SetupError
from reconciler.local.control_plane import LocalControlPlane
from reconciler.testing import OperatorProcess, eventually

BACKUPS = (ROOT / "examples/backups/backups.py").read_text()
NEW, MARK, OLD = BACKUPS.partition("# The old version.")
V1, V2 = (f"backups.{version}.backups.example.com" for version in ("v1", "v2"))
CRD = ("customresourcedefinitions", "backups.backups.example.com")

ONLY_V1 = (
    NEW.partition("class BackupSpec(")[0]
    + OLD.partition("\n")[2].partition("@app.convert")[0]
    + 'app.reconcile(BackupV1, name="a")(lambda obj, ctx: ctx.set_status({"url": "old"}))\n'
)
STORING_V1 = BACKUPS.replace(", storage=True", "").replace(
    "deprecated=", "storage=True, deprecated="
)


@pytest.fixture(scope="module")
def plane():
    """Its own, since a conversion that nobody serves would hold up other tests' deletions."""
    with LocalControlPlane() as plane:
        yield plane


@pytest.fixture
def deploy(plane, run_operator, tmp_path):
    running: list[OperatorProcess] = []

    def deploy(source, edit_crd=lambda crd: None, *, by_url=True):
        [crd] = yaml.safe_load_all(crds_of(source, tmp_path))
        while running:
            assert running.pop().stop() == 0
        edit_crd(crd)
        plane.apply_objects([crd])
        env = {} if by_url else {"RECONCILER_WEBHOOK_URL": ""}
        options = {"kubeconfig": plane.kubeconfig, "scoped": False, "env": env}
        running.append(run_operator(tmp_path / "backups.py", **options))
        return running[-1]

    return deploy


def crds_of(source, folder):
    (folder / "backups.py").write_text(source)
    return run_command("manifests", "backups.py", "--crds", cwd=folder).stdout


def backup(version, name, **spec):
    head = {"apiVersion": f"backups.example.com/{version}", "kind": "Backup"}
    return head | {"metadata": {"name": name, "annotations": {"note": "kept"}}, "spec": spec}


def test_from_v1_alone_to_v2_alone_no_field_is_lost(plane, deploy, tmp_path):
    kube = plane.client.in_namespace("default")

    def migrate(*flags):
        flags = ["backups.py", f"--kubeconfig={plane.kubeconfig}", *flags]
        done = run_command("migrate", *flags, cwd=tmp_path)
        return done.returncode, done.stdout + done.stderr

    deploy(ONLY_V1)
    kube.create(backup("v1", "old", target="archive/a/b", keep=3))
    eventually(lambda: kube.get(V1, "old")["status"] == {"url": "old"})

    # A CRD that someone applied without its conversion is not touched.
    careless = deploy(STORING_V1, lambda crd: crd["spec"].pop("conversion"), by_url=False)
    careless.wait_for_log("has no conversion, so its objects would lose fields")
    assert "Controller backup started" not in careless.log

    port_of(deploy(STORING_V1))
    eventually(lambda: kube.get(V2, "old")["status"] == {"url": "s3://archive/a/b"})
    kube.create(backup("v2", "new", bucket="other", compression="none"))
    assert kube.get(V1, "new")["spec"] == {"target": "other/default", "keep": 7}
    with pytest.raises(ApiError, match=r"spec\.bucket cannot change"):
        kube.patch(V1, "old", {"spec": {"target": "other/a/b"}})
    assert "stored in v1 already" in migrate()[1]

    eventually(lambda: all("status" in one for one in kube.list(V2)))
    port_of(deploy(BACKUPS))
    # The command judges by the conversions of its own TARGET.
    (tmp_path / "backups.py").write_text(BACKUPS.replace("keep=old.spec.keep", "keep=7"))
    status, output = migrate()
    assert status == 1 and "default/old is left as it is: spec.keep would not survive" in output
    [too_soon] = yaml.safe_load_all(crds_of(NEW, tmp_path))
    with pytest.raises(SetupError, match="storedVersions"):
        plane.apply_objects([too_soon])
    assert kube.get(*CRD)["spec"]["conversion"]["strategy"] == "Webhook"
    (tmp_path / "backups.py").write_text(BACKUPS)
    kube.create(backup("v2", "newest", bucket="with/slash", folder="a"))  # v1 cannot hold this.
    assert migrate("--dry-run")[0] == 0
    assert kube.get(*CRD)["status"]["storedVersions"] == ["v1", "v2"]
    status, output = migrate()
    assert status == 0 and "You can drop v1" in output

    deploy(NEW)
    assert [one["name"] for one in kube.get(*CRD)["spec"]["versions"]] == ["v2"]
    plane.restart_api_server()  # So that every object is read from etcd.
    stored = {one["metadata"]["name"]: one for one in kube.list(V2)}
    assert {name: one["spec"] for name, one in stored.items()} == {
        "old": {"bucket": "archive", "folder": "a/b", "keep": 3, "compression": "gzip"},
        "new": {"bucket": "other", "folder": "default", "keep": 7, "compression": "none"},
        "newest": {"bucket": "with/slash", "folder": "a", "keep": 7, "compression": "gzip"},
    }
    assert all(one["metadata"]["annotations"] == {"note": "kept"} for one in stored.values())
    assert stored["old"]["status"] == {"url": "s3://archive/a/b"}


def test_the_sidecars_patch_holds_only_what_it_added(kube, run_operator):
    folder = ROOT / "examples/sidecar"
    port = port_of(run_operator(folder / "sidecar.py", rbac=True))
    _, pod = map(kube.create, yaml.safe_load_all((folder / "manifests/samples.yaml").read_text()))
    assert [one["name"] for one in pod["spec"]["containers"]] == ["shop", "log-shipper"]

    container = {"name": "a", "newer": 1, "resources": {"limits": {"cpu": 1}}}
    pod["spec"] = {"containers": [container], "volumes": [{"name": "theirs"}], "newer": 2}
    response = json.loads(post(port, "/mutate/inject", admission(pod))[1])["response"]
    patch = json.loads(base64.b64decode(response["patch"]))
    assert sorted((one["op"], one["path"]) for one in patch) == [
        ("add", "/spec/containers/0/volumeMounts"),
        ("add", "/spec/containers/1"),
        ("add", "/spec/volumes/1"),
    ]


def test_with_local_the_first_objects_meet_the_hooks_and_the_conversion(tmp_path):
    folder = ROOT / "examples/backups"
    arguments = ["run", str(folder / "backups.py"), "--local", f"--apply={folder / 'manifests'}"]
    operator = OperatorProcess(arguments, log_file=tmp_path / "log")
    try:
        port_of(operator)
        kubectl = shlex.split(operator.wait_for_log(r"\S*kubectl --kubeconfig \S+")[0])
        command = [*kubectl, "get", V2, "-o", "jsonpath={.items[*].status.url}"]
        eventually(lambda: subprocess.check_output(command) == b"s3://archive/default")
        assert operator.stop() == 0
    finally:
        operator.kill()
