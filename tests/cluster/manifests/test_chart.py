"""`manifests --helm`, judged by the real Helm."""

import contextlib
import json

import pytest
from support.command import run_command
from support.helm import Helm, objects_in
from support.objects import config_map
from support.webhooks import Balancer

from reconciler import ApiError
from reconciler.local.control_plane import LocalControlPlane
from reconciler.testing import eventually

FIRST = '''
from reconciler import *

class Spec(Struct):
    """Shows {{ .Values.image }} and {{{ fail "x" }}} as they are."""
    size: int = 1

@custom_resource(group="chart.example.com", version="v1", storage=True)
class Shop(Resource):
    spec: Spec

app = Operator("shop")
app.permit("secrets", ["get"], namespace=OWN_NAMESPACE)
app.permit("pods", ["get"], namespace="pinned")

@app.reconcile(Shop, owns=["configmaps"])
def shop(obj, ctx):
    ctx.apply({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": obj.metadata.name}})
'''
HOOKED = (
    FIRST.replace("size: int = 1", "size: int = 1\n    colour: str | None = None")
    + """
@app.validate("secrets", operations=["CREATE", "UPDATE", "DELETE"])
def no_secrets(review, ctx):
    raise Deny("No Secrets.")

@custom_resource(group="chart.example.com", version="v2", kind="Shop")
class Shop2(Resource):
    spec: Spec

app.convert(Shop, Shop2)(lambda old: Shop2(spec=old.spec))
app.convert(Shop2, Shop)(lambda new: Shop(spec=new.spec))
"""
)


def manifests(folder, source, *flags):
    (folder / "shop.py").write_text(source)
    done = run_command("manifests", "shop.py", "--image=a/b:1", *flags, cwd=folder)
    assert done.returncode == 0, done.stderr
    return done.stdout


def of_kind(objects, kind):
    return [one for (its, _, _), one in objects.items() if its == kind]


@pytest.mark.parametrize(
    ("source", "flags"),
    [
        (FIRST, []),
        (HOOKED, ["--replica-shards=4", "--shard-by=namespace"]),
        (FIRST.replace('"shop")', '"shop", ["a", "b"])'), ["--no-leader-elect"]),
    ],
    ids=["plain", "hooked", "fixed"],
)
def test_its_defaults_render_what_manifests_prints(tmp_path, source, flags):
    helm = Helm(tmp_path)
    manifests(tmp_path, source, *flags, "--helm=chart")
    helm("lint", "--strict", "chart")
    rendered = helm.render("-n", "123")
    for crd in of_kind(rendered, "CustomResourceDefinition"):
        assert crd["metadata"].pop("annotations") == {"helm.sh/resource-policy": "keep"}
    assert rendered == objects_in(manifests(tmp_path, source, *flags, "-n", "123"))


def test_values_reach_the_pod_the_rights_and_the_hooks(tmp_path):
    helm, env = Helm(tmp_path), [{"name": "A", "value": "{{ b }}\n: c"}]
    manifests(tmp_path, HOOKED, "--helm=chart")
    values = {"image": "c:2", "replicas": 0, "workers": 4, "env": env, "crds": False}
    values |= {"resources": {"limits": {"cpu": 2}}, "nodeSelector": {"a": "b"}}
    (tmp_path / "mine.json").write_text(json.dumps(values | {"namespaces": ["x", "pinned", "x"]}))
    rendered = helm.render("-n", "pinned", "-f", "mine.json")
    [deployment] = of_kind(rendered, "Deployment")
    pod = deployment["spec"]["template"]["spec"]
    [container] = pod["containers"]
    assert (deployment["spec"]["replicas"], pod["nodeSelector"]) == (0, {"a": "b"})
    assert (container["image"], container["env"]) == ("c:2", env)
    assert container["args"][-2:] == ["--workers=4", "--namespace=pinned,x"]
    assert container["resources"].keys() == {"requests", "limits"}
    assert not of_kind(rendered, "CustomResourceDefinition")
    granted = {
        it["metadata"].get("namespace"): {one for rule in it["rules"] for one in rule["resources"]}
        for it in of_kind(rendered, "Role") + of_kind(rendered, "ClusterRole")
    }
    assert [place for place, kinds in granted.items() if "shops" in kinds] == ["pinned", "x"]
    assert {"pods", "secrets", "leases"} <= granted["pinned"] - granted["x"]
    [hook] = of_kind(rendered, "ValidatingWebhookConfiguration")[0]["webhooks"]
    assert hook["namespaceSelector"]["matchExpressions"][0]["values"] == ["pinned", "x"]
    for wrong in ("replica=2", "workers=0", "namespaces={A}", "resources.limit.cpu=1"):
        assert "schema" in helm("template", "chart", "--set", wrong, check=False)


def test_writing_it_again_keeps_what_is_the_users(tmp_path):
    helm, chart = Helm(tmp_path), tmp_path / "chart"
    manifests(tmp_path, HOOKED, "--helm=chart")
    (chart / "values.yaml").write_text("crds: true\nworkers: 3\nmotto: hello\n")
    own = json.dumps(config_map("own", {"motto": "{{ .Values.motto }}"}))
    (chart / "templates/own.yaml").write_text(own)
    mine = {"definitions": {"word": {"type": "string"}}}
    schema = mine | {"properties": {"motto": {"$ref": "#/definitions/word"}}}
    (chart / "values.schema.json").write_text(json.dumps(schema))
    manifests(tmp_path, FIRST, "--helm=chart", "--image=a/b:2", "--no-leader-elect")
    rendered = helm.render()
    [container] = of_kind(rendered, "Deployment")[0]["spec"]["template"]["spec"]["containers"]
    assert (container["image"], container["args"][-1]) == ("a/b:2", "--workers=3")
    assert of_kind(rendered, "ConfigMap")[0]["data"] == {"motto": "hello"}
    assert not of_kind(rendered, "Service")
    for wrong in ("replicas=2", "motto=1", "env[0].name=RECONCILER_LEADER_ELECT"):
        assert "schema" in helm("template", "chart", "--set", wrong, check=False)
    for_a_tenant = helm.render("--set=crds=false,namespaces={a}")
    assert [kind for kind, namespace, _ in for_a_tenant if not namespace] == ["ConfigMap"]
    refused = run_command("manifests", "shop.py", "--image=a", "--helm=.", cwd=tmp_path)
    assert "neither empty nor a chart" in refused.stderr


def write_for_loopback(folder, source, port):
    """No cluster IP leads anywhere on this machine, so the Service names the loopback."""
    manifests(folder, source, "--helm=chart")
    for path in (folder / "chart/templates/generated").iterdir():
        text = path.read_text().replace("port: 443", f"port: {port}")
        by_name = "spec:\n  type: ExternalName\n  externalName: localhost\n  selector:\n    app."
        path.write_text(text.replace("spec:\n  selector:\n    app.", by_name))
    services = of_kind(Helm(folder).render(), "Service")
    assert all(one["spec"]["type"] == "ExternalName" for one in services)


def test_it_is_installed_upgraded_and_uninstalled(tmp_path, run_operator):
    def upgrade(source):
        write_for_loopback(tmp_path, source, balancer.port)
        helm("upgrade", "--install", "shop", "chart", "-n", "home", "--create-namespace", chosen)

    def start():
        path = "/api/v1/namespaces/home/serviceaccounts/shop/token"
        user = {"token": json.loads(kube.request("POST", path, {}))["status"]["token"]}
        config = json.loads(plane.kubeconfig.read_text())
        config["users"][0]["user"], config["contexts"][0]["context"]["namespace"] = user, "home"
        (tmp_path / "account").write_text(json.dumps(config))
        [container] = kube.get("deployments", "shop")["spec"]["template"]["spec"]["containers"]
        flags = [*container["args"][4:], "--health-probe-bind-address=127.0.0.1:0"]
        options = {"kubeconfig": tmp_path / "account", "env": {"RECONCILER_WEBHOOK_URL": ""}}
        return run_operator(tmp_path / "shop.py", *flags, "--shutdown-timeout=1s", **options)

    def bundles():
        [hook] = kube.get("validatingwebhookconfigurations", "shop.home")["webhooks"]
        conversion = kube.get("crds", "shops.chart.example.com")["spec"]["conversion"]["webhook"]
        return [one["clientConfig"]["caBundle"] for one in (hook, conversion)]

    shop = {"apiVersion": "chart.example.com/v1", "kind": "Shop", "metadata": {"name": "a"}}
    with LocalControlPlane() as plane, contextlib.closing(Balancer()) as balancer:
        helm, kube = Helm(tmp_path, plane.kubeconfig), plane.client.in_namespace("home")
        chosen = "--set=namespaces={home}"
        kube.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "pinned"}})
        upgrade(FIRST)
        eventually(lambda: kube.create(shop | {"spec": {}}))
        operator = start()
        eventually(lambda: kube.get("configmaps", "a"))
        assert operator.stop() == 0
        assert "WARNING" not in operator.log

        upgrade(HOOKED)
        balancer.replicas.append(operator := start())
        eventually(lambda: balancer.ready, timeout=60)
        eventually(
            lambda: kube.patch("shops.v2.chart.example.com", "a", {"spec": {"colour": "red"}})
        )
        with pytest.raises(ApiError, match="No Secrets"):
            kube.create({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}})
        before = bundles()
        balancer.replicas.pop().kill()  # Else it would put a lost bundle back.
        upgrade(
            HOOKED.replace("Shows", "Tells").replace('"secrets", op', '"secrets", timeout=5, op')
        )
        assert bundles() == before

        upgrade(
            HOOKED.replace("@app.validate", "# ").replace("app.convert", "# ")
            + "app.permit(Shop2, [])\n"
        )
        assert kube.get("deployments", "shop")["spec"]["strategy"] == {"type": "Recreate"}
        upgrade(HOOKED)
        helm("uninstall", "shop", "-n", "home")
        assert kube.get("shops.v1.chart.example.com", "a")["spec"]["colour"] == "red"
        assert kube.list("validatingwebhookconfigurations") == kube.list("deployments") == []
        write_for_loopback(tmp_path, HOOKED, balancer.port)
        helm("install", "other", "chart", "-n", "pinned", "--take-ownership")
