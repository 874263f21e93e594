"""The examples with hooks, and the guide's way from one version of a CRD to the next."""

import base64
import contextlib
import json
import shlex
import subprocess

import pytest
import yaml
from support.command import run_command
from support.paths import ROOT
from support.versioned import MERGE
from support.webhooks import Balancer, admission, port_of, post

from reconciler import ApiError
from reconciler.local.credentials import write_kubeconfig
from reconciler.testing import OperatorProcess, eventually

BACKUPS = (ROOT / "examples/backups/backups.py").read_text()
NEW, MARK, OLD = BACKUPS.partition("# The old version.")
V1, V2 = (f"backups.{version}.backups.example.com" for version in ("v1", "v2"))
CRD = ("customresourcedefinitions", "backups.backups.example.com")
INSTALLED = ("CustomResourceDefinition", "Service", "WebhookConfiguration")

ONLY_V1 = (
    NEW.partition("class BackupSpec(")[0]
    + OLD.partition("\n")[2].partition("@app.convert")[0]
    + 'app.reconcile(BackupV1, name="a")(lambda obj, ctx: ctx.set_status({"url": "old"}))\n'
)
STORING_V1 = BACKUPS.replace(", storage=True", "").replace(
    "deprecated=", "storage=True, deprecated="
)


class Installation:
    """The generated manifests, applied on the server side as Flux and Helm do."""

    def __init__(self, plane, run_operator, folder, balancer):
        self._plane, self._run_operator, self._balancer = plane, run_operator, balancer
        self._folder = folder
        self.kube = plane.client.in_namespace("default")

    def command(self, *words):
        flags = ["backups.py", f"--kubeconfig={self._plane.kubeconfig}", *words[1:]]
        done = run_command(words[0], *flags, cwd=self._folder)
        return done.returncode, done.stdout + done.stderr

    def apply(self, source, edit_crd=lambda crd: None):
        (self._folder / "backups.py").write_text(source)
        printed = run_command("manifests", "backups.py", "--image=a", cwd=self._folder).stdout
        for obj in yaml.safe_load_all(printed):
            if obj["kind"] == "Service":  # No cluster IP leads anywhere on this machine.
                obj["spec"] = {"type": "ExternalName", "externalName": "localhost"}
            conversion = obj.get("spec", {}).get("conversion", {}).get("webhook")
            for webhook in filter(None, obj.get("webhooks", [conversion])):
                webhook["clientConfig"]["service"]["port"] = self._balancer.port
            if obj["kind"] == "CustomResourceDefinition":
                edit_crd(obj)
            if obj["kind"].endswith(INSTALLED):
                self.kube.apply(obj, field_manager="flux")

    def start(self, *flags, url="", kubeconfig=None):
        options = {"kubeconfig": kubeconfig or self._plane.kubeconfig, "scoped": False}
        flags = ["--health-probe-bind-address=127.0.0.1:0", "--shutdown-timeout=1s", *flags]
        env = {"RECONCILER_WEBHOOK_URL": url}
        return self._run_operator(self._folder / "backups.py", *flags, env=env, **options)

    def roll_out(self, source):
        self.apply(source)
        new, replicas = self.start(), self._balancer.replicas
        replicas.append(new)
        eventually(lambda: new in self._balancer.ready, timeout=60)
        if replicas[0] is not new:
            assert replicas.pop(0).stop() == 0
        return new


@pytest.fixture
def installed(plane, run_operator, tmp_path):
    with contextlib.closing(Balancer()) as balancer:
        yield Installation(plane, run_operator, tmp_path, balancer)


def backup(version, name, **spec):
    head = {"apiVersion": f"backups.example.com/{version}", "kind": "Backup"}
    return head | {"metadata": {"name": name, "annotations": {"note": "kept"}}, "spec": spec}


def owned_by(manager, obj):
    [entry] = [one for one in obj["metadata"]["managedFields"] if one["manager"] == manager]
    return entry["apiVersion"][-2:], sorted(name[2:] for name in entry["fieldsV1"]["f:spec"])


def test_the_four_steps_lose_no_field_and_no_owner(installed, plane, tmp_path):
    kube, command = installed.kube, installed.command

    def apply(version, name, **spec):
        return kube.apply(backup(version, name, **spec), field_manager="flux")

    installed.apply(ONLY_V1)
    first = installed.start()
    eventually(lambda: kube.serves(V1))
    apply("v1", "old", target="archive/a/b", keep=3)
    eventually(lambda: kube.get(V1, "old")["status"] == {"url": "old"})
    assert first.stop() == 0

    # A CRD that someone applied without its conversion is not touched.
    installed.apply(STORING_V1, lambda crd: crd["spec"].pop("conversion"))
    careless = installed.start()
    careless.wait_for_log("has no conversion, so its objects would lose fields")
    assert "Controller backup started" not in careless.log
    careless.kill()

    installed.roll_out(STORING_V1)
    eventually(lambda: kube.get(V2, "old")["status"] == {"url": "s3://archive/a/b"})
    apply("v2", "new", bucket="other", compression="none")
    apply("v2", "slashed", bucket="with/slash", folder="a")  # v1 cannot hold either of these.
    apply("v1", "old", target="archive/a/b", keep=4)
    assert kube.get(V1, "new")["spec"] == {"target": "other/default", "keep": 7}
    with pytest.raises(ApiError, match=r"spec\.bucket cannot change"):
        kube.patch(V1, "old", {"spec": {"target": "other/a/b"}})

    # A developer's copy leaves the installation's conversion alone.
    conversion = kube.get(*CRD)["spec"]["conversion"]
    by_url = installed.start(url="https://127.0.0.1:0")
    assert by_url.wait() == 1 and "converted by the Service default/backups-webhooks" in by_url.log
    elsewhere = tmp_path / "elsewhere"
    access = {"server": plane.server, "ca_file": plane.ca_file, "user": {"token": plane.token}}
    copy = installed.start(
        kubeconfig=write_kubeconfig(elsewhere, **access, namespace="kube-public")
    )
    copy.wait_for_log(
        "calls the Service default/backups-webhooks, which is not this installation's"
    )
    copy.kill()
    assert kube.get(*CRD)["spec"]["conversion"] == conversion

    eventually(lambda: all("status" in one for one in kube.list(V2)))
    installed.roll_out(BACKUPS)
    apply("v1", "old", target="archive/a/b", keep=5)
    with pytest.raises(ApiError, match="storedVersions"):
        installed.apply(NEW)
    (tmp_path / "backups.py").write_text(BACKUPS)
    assert command("migrate", "--dry-run")[0] == 0
    assert kube.get(*CRD)["status"]["storedVersions"] == ["v1", "v2"]
    status, output = command("migrate")
    assert status == 0 and "You can drop v1" in output
    assert owned_by("flux", kube.get(V2, "old")) == ("v2", ["bucket", "folder", "keep"])

    # The release before this one went on owning the bundle that it had put in.
    path = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/" + CRD[1]
    way = {"clientConfig": {"caBundle": None}}
    for webhook in (way, conversion["webhook"]):
        options = {"query": {"fieldManager": "backups"}, "content_type": MERGE}
        kube.request("PATCH", path, {"spec": {"conversion": {"webhook": webhook}}}, **options)
    eventually(lambda: "backups" not in str([it["manager"] for it in managers_of_crd(kube)]))

    installed.roll_out(NEW)
    assert [one["name"] for one in kube.get(*CRD)["spec"]["versions"]] == ["v2"]
    assert kube.get(*CRD)["spec"]["conversion"] == {"strategy": "None"}
    plane.restart_api_server()  # So that every object is read from etcd.
    stored = {one["metadata"]["name"]: one for one in kube.list(V2)}
    assert {name: one["spec"] for name, one in stored.items()} == {
        "old": {"bucket": "archive", "folder": "a/b", "keep": 5, "compression": "gzip"},
        "new": {"bucket": "other", "folder": "default", "keep": 7, "compression": "none"},
        "slashed": {"bucket": "with/slash", "folder": "a", "keep": 7, "compression": "gzip"},
    }
    assert all(one["metadata"]["annotations"] == {"note": "kept"} for one in stored.values())
    assert stored["old"]["status"] == {"url": "s3://archive/a/b"}
    for name, one in stored.items():  # What is left out goes, since the applier still owns it.
        spec = apply("v2", name, bucket=one["spec"]["bucket"])["spec"]
        assert (spec["keep"], spec["compression"]) == (7, "gzip")

    # Hooks that are dropped from the code go with the next apply.
    installed.apply(NEW.replace("@app.validate(", "# ").replace("@app.mutate(", "# "))
    for type_ in ("mutating", "validating"):
        assert "webhooks" not in kube.get(f"{type_}webhookconfigurations", "backups.default")


def managers_of_crd(kube):
    return kube.get(*CRD)["metadata"]["managedFields"]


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
