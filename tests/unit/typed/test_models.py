"""The `kubernetes` package's models as kinds and as fields, and what else a declaration can say."""

import copy
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from typing import Annotated

import pytest
from kubernetes import client as models
from support.objects import widget

from reconciler import (
    Operator,
    Requeue,
    Resource,
    Rule,
    Scale,
    SelectedBy,
    Struct,
    Watch,
    custom_resource,
)
from reconciler.run.values import seconds_until
from reconciler.testing import FakeContext
from reconciler.typed.conversion import from_dict, spelling_of, to_builtins
from reconciler.typed.model_decoding import _QUANTITIES, model_fields

POD = {
    "apiVersion": "v1",
    "kind": "Pod",
    "metadata": {"name": "a", "creationTimestamp": "2026-01-02T03:04:05Z"},
    "spec": {
        "containers": [{"name": "a", "livenessProbe": {"exec": {"command": ["a"]}}, "newer": [1]}],
        "overhead": {"cpu": "1"},
    },
}


class Spec(Struct):
    replicas: int = 1
    pod: models.V1PodSpec | None = None


def define(**options):
    @custom_resource(group="example.com", version="v1", **options)
    class Widget(Resource):
        spec: Spec

    return Widget


def test_a_model_is_read_and_written_back_with_the_fields_that_the_package_lacks():
    pod = from_dict(copy.deepcopy(POD), models.V1Pod)
    assert pod.spec.containers[0].liveness_probe.var_exec.command == ["a"]
    assert pod.metadata.creation_timestamp == datetime(2026, 1, 2, 3, 4, 5, tzinfo=UTC)
    assert to_builtins(pod) == to_builtins(copy.deepcopy(pod)) == POD
    pod.spec.node_name = "node"
    assert pod.to_dict()["spec"]["node_name"] == to_builtins(pod)["spec"]["nodeName"] == "node"


def test_what_go_leaves_out_reads_as_empty_and_a_quantity_may_be_a_number():
    spec = from_dict({"containers": None, "overhead": {"cpu": 0.5, "memory": 7}}, models.V1PodSpec)
    assert (spec.containers, spec.overhead) == ([], {"cpu": "0.5", "memory": "7"})


def test_reads_give_models_and_writes_give_dicts():
    ctx = FakeContext(widget("w"), objects=[POD])
    pod = ctx.get(models.V1Pod, "a")
    assert ctx.list(models.V1Pod, labels=models.V1LabelSelector()) == [pod]
    assert ctx.list(models.V1Pod, labels={"a": "b"}) == []
    assert ctx.patch(pod, {"spec": {"nodeName": "n"}})["spec"]["nodeName"] == "n"
    assert spelling_of(models.V1Deployment) == "deployments.v1.apps"


def test_an_embedded_model_that_does_not_fit_names_its_field():
    body = {"spec": {"pod": {"containers": [{"name": 1}]}}}
    with pytest.raises(ValueError, match=r"spec\.pod: containers\[0\]\.name: Expected `string`"):
        from_dict(body, define())


def test_every_model_knows_its_names_on_the_wire_and_every_quantity_exists():
    for name, fields in _QUANTITIES.items():
        cls = getattr(models, f"V1{name}", None) or getattr(models, f"V2{name}")
        assert set(fields.split()) <= model_fields(cls).keys() == set(cls.attribute_map.values())
    for cls in (models.V1JSONSchemaProps, models.V1NetworkPolicyIngressRule, models.V1ListMeta):
        assert model_fields(cls).keys() == set(cls.attribute_map.values())


def test_a_python_name_in_a_models_path_is_refused():
    for kind, place in ((models.V1Pod, "spec"), (define(), "spec.pod")):
        declare = Operator("test").reconcile(kind, name="a", on=[f"{place}.node_name"])
        with pytest.raises(ValueError, match=f"Write {place}.nodeName"):
            declare(lambda obj, ctx: None)


def test_a_typed_operator_without_models_does_not_import_the_package():
    program = """
import sys
from reconciler import Operator, Resource, Rule, custom_resource
from reconciler.workers import runtime

@custom_resource(group="example.com", version="v1", rules=[Rule("true", "Never")])
class Widget(Resource):
    spec: dict[str, int]

app = Operator("test")
app.reconcile(Widget, name="a", owns=["pods"], on=["spec"])(lambda obj, ctx: None)
from reconciler.api.operator import registry_of
assert registry_of(app).crds() and not registry_of(app).warnings()
assert not {"kubernetes", "pydantic"} & set(sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_repair_is_tried_only_on_what_does_not_decode():
    def repair(raw):
        return raw | {"spec": {"replicas": int(raw["spec"]["replicas"]) + 100}}

    cls = define(repair=repair)
    assert from_dict({"spec": {"replicas": 2}}, cls).spec.replicas == 2
    assert from_dict({"spec": {"replicas": "2"}}, cls).spec.replicas == 102
    with pytest.raises(
        ValueError, match=r"spec.replicas: Expected `int`.*repair= raised ValueError"
    ):
        from_dict({"spec": {"replicas": "two"}}, cls)


def test_a_rule_goes_into_the_schema_at_any_depth():
    @custom_resource(group="example.com", version="v1")
    class Widget(Resource):
        spec: list[Annotated[int, Rule("self > 0", "a"), Rule("self < 9", "b")]] | None = None

    schema = Widget._definition.crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    rules = schema["properties"]["spec"]["items"]["x-kubernetes-validations"]
    assert rules == [{"rule": "self > 0", "message": "a"}, {"rule": "self < 9", "message": "b"}]


def test_a_requeue_takes_a_timedelta_or_a_time_and_the_past_is_now():
    now = datetime.now(UTC)
    assert Requeue(timedelta(minutes=1)) == Requeue(after=60)
    assert Requeue(after=-timedelta(1)).after == seconds_until(Requeue(at=now)) == 0
    assert 3000 < seconds_until(Requeue(at=now + timedelta(hours=1))) <= 3600


def declare(kind="pods", **options):
    Operator("test").reconcile(kind, name="a", **options)(lambda obj, ctx: None)


@pytest.mark.parametrize(
    ("wrong", "cure"),
    [
        (lambda: declare(models.V1PodSpec), "not a whole object"),
        (lambda: declare(ready=True), "like 'Ready'"),
        (lambda: declare(ready="Not ready"), "like 'Ready'"),
        (lambda: declare(define(), ready="Ready"), "conditions: list"),
        (lambda: declare(models.V1ConfigMap, ready="Ready"), "has a status"),
        (lambda: declare(backoff=5), r"such as \(1, 300\)"),
        (lambda: declare(backoff=(0, 1)), "above 0"),
        (lambda: declare(backoff=(2, 1)), "no more than"),
        (lambda: SelectedBy("spec.selectors[]"), "one selector"),
        (lambda: Watch("pods", to=SelectedBy), r"SelectedBy\(\.\.\.\)"),
        (lambda: Requeue(at=datetime(2030, 1, 1)), "time zone"),
        (lambda: Requeue(1, at=datetime.now(UTC)), "either"),
        (lambda: Rule("self > 0", ""), "and a message"),
        (lambda: define(rules=["self > 0"]), "list of Rule"),
        (lambda: define(scale=Scale(".spec.size", ".status.size")), "on the wire: replicas"),
        (lambda: define(scale=Scale(".spec.replicas", ".status.size")), "no field status"),
        (lambda: define(selectable_fields=[".spec.pod"]), "of type string"),
        (lambda: define(selectable_fields=[".metadata.name"]), r"under \.spec"),
        (lambda: define(categories="all"), "list of str"),
        (lambda: define(categories=["all"], crd=False), "crd=False"),
        (lambda: define(repair={}), "plain function"),
    ],
)
def test_a_wrong_declaration_is_refused_with_its_cure(wrong, cure):
    with pytest.raises(ValueError, match=cure):
        wrong()


def test_an_edited_model_and_its_copies_keep_the_fields_that_are_newer_than_the_package():
    stored = {"spec": {"containers": [{"name": "a", "newer": 1}], "newer": 2}, "newer": 3}
    pod = from_dict(stored, models.V1Pod)
    for one in (copy.deepcopy(pod), pod.model_copy(deep=True), pod):
        one.kind, one.spec.node_name, one.spec.containers[0].image = "Pod", "b", "c"
        written = to_builtins(one)
        spec = written["spec"]
        assert (spec["containers"][0]["newer"], spec["newer"], written["newer"]) == (1, 2, 3)


def test_two_controllers_cannot_keep_one_condition_of_the_same_objects():
    app = Operator("test")
    for name, labels in (("a", "tier=a"), ("b", "tier=b")):
        app.reconcile("pods", name=name, labels=labels, ready="Ready")(lambda obj, ctx: None)
    app.reconcile("pods", name="c", ready="Other")(lambda obj, ctx: None)
    with pytest.raises(ValueError, match="a and d would both set Ready"):
        app.reconcile("pods", name="d", ready="Ready")(lambda obj, ctx: None)
