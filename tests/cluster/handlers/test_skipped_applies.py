"""An apply is left out only if it would change nothing, also after a restart."""

import copy
import json
import random
from collections import Counter

import pytest
from support.objects import widget

from reconciler.errors import ApiError
from reconciler.kube.apply_body import APPLY_PATCH
from reconciler.kube.wire_forms import for_writing
from reconciler.objects.entry import Parser
from reconciler.objects.resource import ResourceType
from reconciler.run.operations.managed_fields import is_applied
from reconciler.testing import eventually

OURS = "test"


def some(chance, choices):
    return chance.sample(choices, chance.randint(0, len(choices)))


def texts(chance):
    return {name: chance.choice(["YQ==", "Yg=="]) for name in some(chance, ["a", "b", "c"])}


def ports(chance, field):
    choices = [(53, {}), (53, {"protocol": "UDP"}), (80, {"protocol": "TCP"}), (81, {})]
    chosen = some(chance, choices) or choices[:1]
    return [{field: port, "name": f"p{port}-{len(rest)}", **rest} for port, rest in chosen]


def container(chance, name):
    optional = {
        "env": [{"name": name, "value": value} for name, value in texts(chance).items()],
        "args": some(chance, ["-a", "-b"]),
        "ports": ports(chance, "containerPort"),
        "resources": chance.choice([{}, {"limits": {"cpu": chance.choice(["0.5", "500m"])}}]),
    }
    return {"name": name, "image": "a"} | dict(some(chance, list(optional.items())))


def deployment(chance):
    labels = {"app": "a"}
    pod = {
        "containers": [container(chance, name) for name in some(chance, ["a", "b"]) or ["a"]],
        "initContainers": [{"name": name, "image": "a"} for name in some(chance, ["i", "j"])]
        or None,
        "nodeSelector": texts(chance) and dict.fromkeys(texts(chance), "v"),
        "automountServiceAccountToken": chance.choice([None, False, True]),
    }
    template = {"metadata": {"labels": labels}, "spec": pod}
    replicas = chance.choice([None, 1, 2])
    return {
        "spec": {"selector": {"matchLabels": labels}, "template": template, "replicas": replicas}
    }


def anything(chance, depth=0):
    if depth < 2 and chance.random() < 0.7:
        return {name: anything(chance, depth + 1) for name in some(chance, ["a", "b"])}
    return chance.choice([None, 1, True, "1", [], [1, 2], [2, 1], [{"a": 1}]])


KINDS = {
    ResourceType("", "v1", "configmaps", "ConfigMap", True): lambda c: {"data": texts(c)},
    ResourceType("", "v1", "secrets", "Secret", True): lambda c: {
        c.choice(["data", "stringData"]): texts(c)
    },
    ResourceType("", "v1", "services", "Service", True): lambda c: {
        "spec": {"ports": ports(c, "port"), "selector": dict.fromkeys(texts(c), "v")}
    },
    ResourceType("apps", "v1", "deployments", "Deployment", True): deployment,
    ResourceType("example.com", "v1", "widgets", "Widget", True): lambda c: {
        "spec": {"fixed": 1, "free": anything(c)}
    },
}


def manifest_of(resource, name, chance):
    optional = {"annotations": texts(chance), "finalizers": some(chance, ["a.io/a", "a.io/b"])}
    metadata = {"name": name} | {name: it for name, it in optional.items() if it}
    head = {"apiVersion": resource.api_version, "kind": resource.kind, "metadata": metadata}
    return head | KINDS[resource](chance)


def near(manifest, chance):
    """With one list reversed, or one field or item dropped."""
    changed = copy.deepcopy(manifest)
    inside, pending = [], [value for value in changed.values() if isinstance(value, dict)]
    while pending:
        inside.append(node := pending.pop())
        values = node.values() if isinstance(node, dict) else node
        pending += [value for value in values if isinstance(value, dict | list)]
    node = chance.choice(inside)
    if isinstance(node, list) and chance.random() < 0.7:
        node.reverse()
    elif node:
        del node[chance.choice(list(node)) if isinstance(node, dict) else 0]
    changed["metadata"]["name"] = manifest["metadata"]["name"]
    return changed


@pytest.mark.parametrize("resource", KINDS, ids=lambda resource: resource.plural)
def test_whenever_an_apply_is_skipped_a_dry_run_of_it_changes_nothing(kube, resource):
    chance, verdicts = random.Random(1), Counter()

    def apply(manifest, manager, **query):
        query |= {"fieldManager": manager, "force": "true"}
        return kube.request("PATCH", url, manifest, query=query, content_type=APPLY_PATCH)

    def disturb(last):
        other = near(last, chance) if chance.random() < 0.5 else manifest_of(resource, name, chance)
        match chance.choice(["shared", "patched", "released", "ours"]):
            case "shared":
                apply(for_writing(other), "other")
            case "patched":
                kube.patch(resource.name, name, other)
            case "released":  # It sent nulls and stringData as they were.
                apply(other, OURS)
                return other
            case "ours":
                apply(for_writing(other), OURS)
                return other
        return last

    for number in range(8):
        name = f"n{number}"
        url, last = resource.path(kube.namespace, name), manifest_of(resource, name, chance)
        apply(for_writing(last), OURS)
        for _ in range(10):
            stored = kube.request("GET", url)
            current = Parser(resource, OURS).object(stored)
            others = [near(last, chance) for _ in range(8)]
            others += [manifest_of(resource, name, chance) for _ in range(30)]
            for manifest in map(for_writing, [last, *others]):
                is_skipped = is_applied(manifest, current, OURS, "")
                verdicts[is_skipped] += 1
                if is_skipped:
                    assert json.loads(apply(manifest, OURS, dryRun="All")) == json.loads(stored)
            try:
                last = disturb(last)
            except ApiError as error:
                assert error.status in (400, 422, 500)  # What was made up is no valid object.
    assert verdicts[True] >= 10 and verdicts[False] >= 10


CHILDREN = """
    @app.reconcile("widgets", owns=["configmaps", "deployments.apps"])
    def widgets(obj, ctx):
        name = obj["metadata"]["name"]
        metadata, labels = {"name": name}, {"app": name}
        env = [{"name": "B", "value": "1"}, {"name": "A", "value": "2"}]
        web = {"name": "web", "image": "a", "env": env, "ports": [{"containerPort": 80}]}
        template = {"metadata": {"labels": labels}, "spec": {"containers": [web]}}
        spec = {"selector": {"matchLabels": labels}, "template": template}
        core = {"apiVersion": "v1", "metadata": metadata}
        ctx.apply(core | {"apiVersion": "apps/v1", "kind": "Deployment", "spec": spec})
        ctx.apply(core | {"kind": "ConfigMap", "data": labels})
        ctx.apply(core | {"kind": "Secret", "stringData": labels})  # Nothing watches it.
        ctx.set_condition("Ready", True, "Applied")
        record(name=name, seen=ctx.get("deployments.apps", name)["metadata"].get("annotations"))
"""


def test_a_restart_writes_only_what_has_drifted(lab, kube, proxy):
    def writes():
        return [one.path.split("/", 5)[-1] for one in proxy.requests() if one.method != "GET"]

    for name in "abc":
        kube.create(widget(name, {"size": 1}))
    first = lab.run(CHILDREN)
    eventually(lambda: all(one["status"] for one in kube.list("widgets")))
    assert first.stop() == 0
    kube.patch("configmaps", "b", {"data": {"app": "drifted"}})
    runs = len(lab.records())
    lab.run(CHILDREN, kubeconfig=proxy.kubeconfig)
    lab.wait_for_records(runs + 3)
    # Nor is an apply sent again when someone changes a field that is not ours.
    kube.patch("deployments.apps", "a", {"metadata": {"annotations": {"theirs": "1"}}})
    lab.wait_for_records(seen={"theirs": "1"})
    assert writes() == ["configmaps/b"]
    assert kube.get("configmaps", "b")["data"] == {"app": "b"}


POLLS = """
    import gc
    from reconciler import Requeue

    [Link] = {type(one) for one in gc.get_objects() if type(one).__name__ == "Link"}
    ask, asked = Link.ask, []
    Link.ask = lambda *arguments: (asked.append(1), ask(*arguments))

    @app.reconcile("widgets", owns=["configmaps"])
    def widgets(obj, ctx):
        asked.clear()
        child = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "child"}}
        children = len(ctx.children("configmaps"))
        ctx.apply(child | {"data": {"size": str(obj["spec"]["size"])}})
        before = len(asked)
        record(children=children, asked=before, size=ctx.get("configmaps", "child")["data"]["size"])
        return Requeue(after=0.05)
"""


def test_a_settled_run_reads_without_asking_and_still_sees_its_own_writes(lab, kube):
    kube.create(widget("a", {"size": 1}))
    lab.run(POLLS)
    lab.wait_for_records(children=1, asked=0, size="1")
    kube.patch("widgets", "a", {"spec": {"size": 2}})
    lab.wait_for_records(2, size="2")
    sizes = [one["size"] for one in lab.records()]
    assert sizes == sorted(sizes)
