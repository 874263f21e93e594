"""What `reconciler manifests` prints, and its answers to bad input."""

import subprocess
import sys

import yaml
from support.command import run_command, write_files
from support.paths import ROOT

SOURCE = """
from reconciler import Operator, Resource, custom_resource

print("Loading")

@custom_resource(group="example.com", version="v1")
class Thing(Resource):
    size: {}

app = Operator("test")
app.reconcile(Thing, name="things")(lambda obj, ctx: None)
"""


def test_the_command_prints_only_yaml_and_contacts_no_cluster(proxy, tmp_path):
    (tmp_path / "things.py").write_text(SOURCE.format("int"))
    env = {"KUBECONFIG": str(proxy.kubeconfig)}
    for option, count in (("--crds", 1), ("--image=a", 9)):
        result = run_command("manifests", "things.py", option, cwd=tmp_path, env=env)
        objects = list(yaml.safe_load_all(result.stdout))
        assert (objects[0]["metadata"]["name"], len(objects)) == ("things.example.com", count)
    assert not proxy.requests(None, "")


def test_the_command_explains_bad_input(tmp_path):
    (tmp_path / "things.py").write_text(SOURCE.format("bool | str"))
    result = run_command("manifests", "things.py", cwd=tmp_path)
    assert result.returncode == 2 and "--image" in result.stderr
    result = run_command("manifests", "things.py", "--crds", cwd=tmp_path)
    assert (result.returncode, result.stdout) == (1, "")
    assert "things.py, line 6: No CRD schema can express Thing.size" in result.stderr


def test_manifests_warns_on_stderr_even_where_warnings_are_errors(tmp_path):
    example = (ROOT / "examples/typed/website.py").read_text()
    inexact = example.replace("html: str =", "html: str | None =")
    write_files(tmp_path, {"exact.py": example, "inexact.py": inexact})
    assert run_command("manifests", "exact.py", "--crds", cwd=tmp_path).stderr == ""
    command = [sys.executable, "-Werror", "-m", "reconciler", "manifests", "inexact.py", "--crds"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    [line] = result.stderr.splitlines()
    assert line.startswith("Warning: Website.spec.html and its CRD disagree: None is not written")
    assert yaml.safe_load(result.stdout)["kind"] == "CustomResourceDefinition"


def test_the_crds_and_the_user_can_be_left_to_others(tmp_path):
    (tmp_path / "things.py").write_text(SOURCE.format("int"))

    def printed(*options):
        return run_command("manifests", "things.py", "--image=a", *options, cwd=tmp_path)

    for user, wanted in (("1000", 1000), ("image", None)):
        objects = list(yaml.safe_load_all(printed("--no-crds", f"--run-as-user={user}").stdout))
        assert objects[0]["kind"] == "ServiceAccount"
        security = objects[-3]["spec"]["template"]["spec"]["securityContext"]
        assert (security.get("runAsUser"), security["runAsNonRoot"]) == (wanted, True)
    assert "other than root's" in printed("--run-as-user=0").stderr
    assert "not both" in printed("--crds", "--no-crds").stderr


def test_no_deployment_is_printed_whose_shards_would_split_a_group():
    arguments = ["manifests", "accounts.py", "--image=a", "--replica-shards=4"]
    folder = ROOT / "examples/accounts"
    refused = run_command(*arguments, cwd=folder)
    assert (refused.returncode, refused.stdout) == (1, "")
    assert "Add --shard-by namespace" in refused.stderr
    assert run_command(*arguments, "--shard-by=namespace", cwd=folder).returncode == 0
