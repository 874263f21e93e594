"""The guides' operators that need a real server: they wake when their pages say that they do."""

import inspect
import json
import subprocess

import pytest
import yaml
from support import manual
from support.command import run_command
from support.manual import Examples, service, shown_tests
from support.objects import core_object, custom_object, names

from reconciler import ApiError
from reconciler.kube.patches import MERGE_PATCH
from reconciler.testing import ControlPlane, eventually


@pytest.fixture
def examples(tmp_path, monkeypatch):
    return Examples(tmp_path, monkeypatch)


@pytest.fixture
def start(examples, control_plane, run_operator):
    def start(name, *flags, **options):
        ControlPlane(control_plane).install_crds(examples.load(name).app)
        return run_operator(name, *flags, **options)

    return start


@pytest.fixture
def at_home(control_plane, namespace):
    """An administrator's kubeconfig, with which `OWN_NAMESPACE` is the test's namespace."""
    return control_plane.kubeconfig_for({"token": control_plane.token}, namespace)


@pytest.mark.parametrize(("file", "name"), shown_tests(with_fixtures=True))
def test_a_test_that_a_guide_shows_passes(request, examples, file, name):
    test = getattr(examples.load(file), name)
    test(*map(request.getfixturevalue, inspect.signature(test).parameters))


def test_a_child_comes_back_until_it_is_unwanted_and_a_password_is_made_once(start, kube):
    start("members.py")
    kube.create(custom_object("Team", "web", {"members": ["a", "b"]}))
    eventually(lambda: set(names(kube.list("configmaps"))) >= {"web-a", "web-b"})
    password = eventually(lambda: kube.get("secrets", "web"))["data"]
    kube.delete("configmaps", "web-a")
    eventually(lambda: kube.get("configmaps", "web-a"))
    kube.patch("teams.example.com", "web", {"spec": {"members": ["a"]}})
    eventually(lambda: "web-b" not in names(kube.list("configmaps")))
    assert kube.get("secrets", "web")["data"] == password


def test_each_related_object_wakes_the_blog(start, kube):
    def status():
        return kube.get("blogs.example.com", "news")["status"]

    start("blogs.py")
    kube.create(custom_object("Blog", "news", {"secretName": "tls"}))
    assert eventually(status) == {"secure": False, "posts": 0, "banner": False}
    kube.create(core_object("Secret", "tls"))
    eventually(lambda: status()["secure"])
    kube.create(core_object("ConfigMap", "first", {"labels": {"example.com/blog": "news"}}))
    eventually(lambda: status()["posts"] == 1)
    kube.create(core_object("ConfigMap", "banner"))
    eventually(lambda: status()["banner"])


def test_a_tracked_object_comes_back(start, kube):
    start("installer.py")
    data = {"manifest.json": json.dumps(core_object("ServiceAccount", "robot"))}
    kube.create(core_object("ConfigMap", "robot", {"labels": {"install": "true"}}, data=data))
    eventually(lambda: kube.get("serviceaccounts", "robot"))
    kube.delete("serviceaccounts", "robot")
    eventually(lambda: kube.get("serviceaccounts", "robot"))


def test_the_directory_starts_empty_and_follows_the_services(start, kube, at_home):
    def directory():
        return kube.get("configmaps", "directory").get("data", {})

    start("directory.py", kubeconfig=at_home)
    eventually(lambda: directory() == {})
    kube.create(service("web"))
    eventually(lambda: directory() == {f"web.{kube.namespace}": "80"})
    kube.delete("services", "web")
    eventually(lambda: directory() == {})


def test_every_change_is_recorded(start, kube):
    audited = {"labels": {"audited": "true"}}
    kube.create(core_object("ConfigMap", "old", audited, data={"n": "1"}))
    operator = start("changes.py")
    operator.wait_for_log("Found with {'n': '1'}")
    kube.patch("configmaps", "old", {"data": {"n": "2"}})
    kube.patch("configmaps", "old", {"metadata": {"labels": None}})
    kube.create(core_object("ConfigMap", "new", audited))
    kube.delete("configmaps", "new")
    for line in ("from {'n': '1'} to {'n': '2'}", "No longer audited", "Created with", "Deleted"):
        operator.wait_for_log(line)


def test_an_export_goes_with_its_config_map_even_after_it_left_the_selector(start, kube, tmp_path):
    start("exports.py", env={"EXPORT_FOLDER": str(tmp_path)})
    source = core_object("ConfigMap", "menu", {"labels": {"export": "true"}}, data={"a": "b"})
    file = tmp_path / f"{kube.create(source)['metadata']['uid']}.json"
    eventually(lambda: file.exists() and file.read_text() == '{"a": "b"}')
    left = kube.patch("configmaps", "menu", {"metadata": {"labels": None}})
    assert left["metadata"]["finalizers"] == ["exports/finalizer"]
    kube.delete("configmaps", "menu")
    eventually(lambda: "menu" not in names(kube.list("configmaps")))
    assert not file.exists()


def test_a_change_of_ports_wakes_only_a_public_service(start, kube):
    kube.create(service("private", 22))
    kube.create(service("web", 80, labels={"public": "true"}))
    operator = start("ports.py")
    operator.wait_for_log(r"Open ports: \[80\]")
    kube.patch("services", "web", {"spec": {"ports": [{"port": 443}]}})
    operator.wait_for_log(r"Open ports: \[443\]")
    assert "[22]" not in operator.log


def test_a_namespace_is_watched_once_the_config_map_lists_it(start, kube, at_home):
    kube.create(service("web"))
    kube.create(core_object("ConfigMap", "scope", data={"namespaces": kube.namespace}))
    operator = start("scope.py", kubeconfig=at_home, scoped=False)
    operator.wait_for_log(rf"{kube.namespace}/web.*In scope")
    assert "default/kubernetes" not in operator.log


def test_the_permits_of_the_deployed_operator_are_enough(
    examples, control_plane, kube, service_account, run_operator, tmp_path
):
    examples.load("sizes.py")
    account = service_account("sizes")
    printed = run_command("manifests", "sizes.py", "--image=a", "-n", kube.namespace, cwd=tmp_path)
    objects = list(yaml.safe_load_all(printed.stdout))
    control_plane.apply_objects(objects)
    kube.create(core_object("ConfigMap", "sizes", data={"large": "5"}))
    # The operator's own Deployment is as good as any to scale.
    kube.patch("deployments", "sizes", {"metadata": {"labels": {"size": "large"}}})
    run_operator("sizes.py", kubeconfig=account.kubeconfig)
    eventually(lambda: kube.get("deployments", "sizes")["spec"]["replicas"] == 5)
    for obj in objects:
        if obj["kind"] in ("ClusterRole", "ClusterRoleBinding"):
            kube.delete(obj["kind"], obj["metadata"]["name"])


def test_kubectl_knows_the_commands_and_options_that_the_manual_shows(control_plane):
    shown = {tuple(words) for page in manual.MANUAL for words in manual.commands(page)}
    for program, *words in shown:
        if program == "kubectl":
            # With --help, it parses the options and sends nothing.
            command = [control_plane.kubectl, *words, "--kubeconfig", control_plane.kubeconfig]
            result = subprocess.run([*command, "--help"], capture_output=True, text=True)
            assert result.returncode == 0, result.stderr


def test_a_pod_spec_becomes_a_deployment(start, kube):
    start("pod_runner.py", rbac=True)
    kube.create(
        custom_object("Worker", "a", {"pod": {"containers": [{"name": "a", "image": "b"}]}})
    )
    made = eventually(lambda: kube.get("deployments.apps", "a"))
    assert made["spec"]["template"]["spec"]["containers"][0]["image"] == "b"
    eventually(lambda: kube.get("workers.example.com", "a")["status"] == {"ready": 0})


def test_a_till_scales_within_its_rules(start, kube):
    start("shops.py")
    kube.create(custom_object("Till", "front", {"currency": "EUR"}))
    scale = f"/apis/example.com/v1/namespaces/{kube.namespace}/tills/front/scale"
    kube.request("PATCH", scale, {"spec": {"replicas": 3}}, content_type=MERGE_PATCH)
    eventually(lambda: kube.get("tills.example.com", "front")["status"] == {"replicas": 3})
    with pytest.raises(ApiError, match="cannot be changed"):
        kube.patch("tills.example.com", "front", {"spec": {"currency": "USD"}})


def test_no_two_guests_of_a_room_get_one_seat(start, kube):
    for number in range(20):
        kube.create(core_object("ConfigMap", f"guest-{number}", {"labels": {"room": "hall"}}))
    start("seats.py", "--workers=2")
    seats = eventually(
        lambda: [one["data"]["seat"] for one in kube.list("configmaps", labels="room")]
    )
    assert sorted(map(int, seats)) == list(range(1, 21))


def test_a_pulse_beats_beside_the_census(start, kube):
    kube.create(core_object("ConfigMap", "a", {"labels": {"pulse": "0.1"}}))
    start("pulses.py", rbac=True).wait_for_log("1 have a pulse")
    first = eventually(lambda: kube.get("configmaps", "a")["data"])
    eventually(lambda: kube.get("configmaps", "a")["data"] != first)
