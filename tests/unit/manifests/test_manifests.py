"""The RBAC that declarations lead to, and how it is printed."""

import pytest

from reconciler import OWN_NAMESPACE, Operator, Watch
from reconciler.errors import SetupError
from reconciler.manifests.installation import installation
from reconciler.manifests.printing import to_yaml

READ = "get list watch"


def handler(obj, ctx):
    pass


def granted(app):
    """The verbs, by namespace ("" for all) and resource."""
    return {
        (obj["metadata"].get("namespace", ""), f"{resource}.{rule['apiGroups'][0]}".rstrip(".")): (
            " ".join(rule["verbs"])
        )
        for obj in installation(app, target="a.py", image="i", namespace="home", shards=None)
        for rule in obj.get("rules", ())
        for resource in rule["resources"]
    }


def test_each_declaration_gets_only_what_it_needs():
    app = Operator("test")
    reads = [Watch("Secret", namespace=OWN_NAMESPACE), Watch("po", metadata_only=True)]
    app.reconcile("widgets.v1.example.com", owns=["deploy"], reads=reads, finalize=handler)(handler)
    app.permit("deployments.apps/scale", ["patch"], namespace="other")
    app.permit("widgets", ["get"], namespace="other")
    assert granted(app) == {
        ("", "widgets.example.com"): "get list patch watch",
        ("", "widgets/status.example.com"): "patch",
        ("", "widgets/finalizers.example.com"): "update",
        ("", "deployments.apps"): "create delete get list patch watch",
        ("", "pods"): "list watch",
        ("", "events.events.k8s.io"): "create patch",
        ("home", "secrets"): READ,
        ("other", "deployments/scale.apps"): "patch",
    }


def test_fixed_namespaces_get_roles_and_only_cluster_scoped_kinds_a_cluster_role():
    app = Operator("test", ["a", "b"])
    app.events("storageclasses", reads=["cm", "regions.example.com"])(handler)
    app.permit("regions.example.com", [], scope="Cluster")
    assert granted(app) == {
        ("", "storageclasses.storage.k8s.io"): READ,
        ("", "regions.example.com"): READ,
        ("a", "configmaps"): READ,
        ("b", "configmaps"): READ,
        ("default", "events.events.k8s.io"): "create patch",
    }


def test_an_aggregate_that_picks_its_namespaces_later_only_reads_but_everywhere():
    app = Operator("test", [])
    app.aggregate(["hpa.v1.autoscaling"])(handler)
    assert granted(app) == {("", "horizontalpodautoscalers.autoscaling"): READ}


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        ("widgets", "plural and group cannot be known"),
        ("Widget.example.com", "plural and group cannot be known"),
        ("deploymnts.apps", "not a built-in kind"),
        ("widget.example.com", "does not look like the plural"),
        ("ingreses.networking.k8s.io", "does not look like the plural"),
        ("widgets.example.com", "State its scope with app.permit"),
    ],
)
def test_what_only_a_cluster_knows_is_not_guessed(kind, message):
    app = Operator("test", ["a"])
    app.reconcile(kind)(handler)
    with pytest.raises(SetupError, match=message):
        granted(app)


@pytest.mark.parametrize(
    ("kind", "verbs", "message"),
    [("pods", "get", "list of verbs"), ("pods", ["apply"], "not a verb"), ("pods/", [], "no subr")],
)
def test_a_wrong_permit_is_refused(kind, verbs, message):
    with pytest.raises(ValueError, match=message):
        Operator("test").permit(kind, verbs)


def test_strings_that_go_would_misread_are_quoted():
    assert to_yaml([{"y": ["n", "1e3", "0o7"]}]) == '---\n"y":\n- "n"\n- "1e3"\n- "0o7"\n'


def test_a_watch_of_one_name_gets_rights_to_that_name_alone():
    app = Operator("test")
    app.aggregate([Watch("secrets", fields="metadata.name=login")])(handler)
    printed = installation(app, target="a.py", image="i", namespace="home", shards=None)
    [rule] = [rule for obj in printed for rule in obj.get("rules", ())]
    assert rule["resourceNames"] == ["login"]


@pytest.mark.parametrize(
    ("has_hook", "options", "replicas", "flag"),
    [
        (False, {"shards": 1, "is_by_default": True}, 1, None),
        (True, {"shards": 1, "is_by_default": True}, 2, None),
        (False, {"shards": 1}, 2, "--leader-elect"),
        (True, {"shards": None}, 1, "--no-leader-elect"),
    ],
)
def test_a_standby_is_deployed_for_hooks_or_on_request(has_hook, options, replicas, flag):
    app = Operator("test")
    app.reconcile("pods")(handler)
    if has_hook:
        app.validate("pods")(handler)
    printed = installation(app, target="a.py", image="i", namespace="home", **options)
    [spec] = [obj["spec"] for obj in printed if obj["kind"] == "Deployment"]
    [container] = spec["template"]["spec"]["containers"]
    assert (spec["replicas"], spec["strategy"]["type"] == "Recreate") == (replicas, replicas == 1)
    assert [one for one in container["args"] if "leader" in one] == [flag] * bool(flag)
    assert set(container["resources"]["requests"]) == {"cpu", "memory"}
    leases = [
        rule for obj in printed for rule in obj.get("rules", ()) if "leases" in rule["resources"]
    ]
    assert len(leases) == bool(options["shards"])
