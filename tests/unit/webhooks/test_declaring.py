"""Declaring hooks and versions, and converting between versions."""

from enum import Enum
from typing import Annotated, Literal

import pytest
from msgspec import Meta
from msgspec.structs import replace
from support.paths import ROOT

from reconciler import ObjectMeta, Operator, Resource, Struct, custom_resource
from reconciler.api.operator import registry_of
from reconciler.api.target import load_operator
from reconciler.errors import SetupError
from reconciler.manifests.installation import installation
from reconciler.testing import review, round_trip


class Colour(Enum):
    RED = "red"


class Part(Struct):
    name: Annotated[str, Meta(max_length=2)]
    colour: Colour = Colour.RED
    mode: Literal["a"] = "a"

    def __post_init__(self):
        assert self.name != "refused"


def version(name, field, type_=int, **options):
    namespace = {"__annotations__": {field: type_, "status": dict | None}, "status": None}
    cls = type(Resource)(f"Thing{name}", (Resource,), namespace)
    return custom_resource(group="example.com", version=name, kind="Thing", **options)(cls)


def chain():
    one, two, three = version("v1", "a"), version("v2", "b"), version("v3", "c", storage=True)
    app = Operator("test")
    app.convert(one, two)(lambda old: two(b=old.a + 1))
    app.convert(two, one)(lambda new: one(a=new.b - 1))
    app.convert(two, three)(lambda old: three(c=old.b // 2))
    app.convert(three, two)(lambda new: two(b=new.c * 2))
    return app, one


def convert(app, wanted, **fields):
    [versions] = registry_of(app).versions().values()
    fields["metadata"] = fields.get("metadata", {}) | {"managedFields": []}
    return versions.convert({"apiVersion": "example.com/v1", "kind": "Thing", **fields}, wanted)


def hook(decorator="validate", kind="pods", **options):
    getattr(Operator("test"), decorator)(kind, **{"name": "a"} | options)(lambda review, ctx: None)


def together(*classes):
    app = Operator("test")
    for cls in classes:
        app.permit(cls, ["get"])
    return registry_of(app).crds()


def test_conversions_chain_and_carry_what_the_functions_leave_unset():
    carried = {"metadata": {"name": "a", "labels": {"b": "c"}}, "status": {"d": 1}, "unknown": 2}
    converted = convert(chain()[0], "v3", a=5, **carried)
    del converted["metadata"]["annotations"]  # The CRD may lack the unknown field, so it is kept.
    assert converted == {"apiVersion": "example.com/v3", "kind": "Thing", "c": 3, **carried}


@pytest.mark.parametrize(
    ("made", "annotations"),
    [
        (lambda old: ObjectMeta(name="x", labels={"n": "1"}), {"annotations": {"old": "1"}}),
        (lambda old: replace(old, labels={"n": "1"}, annotations={}), {}),
    ],
)
def test_only_a_copy_of_the_metadata_can_remove_a_label_or_an_annotation(made, annotations):
    one, two = version("v1", "a", storage=True), version("v2", "b", served=False)
    app = Operator("test")
    app.convert(two, one)(lambda new: one(a=1))
    app.convert(one, two)(lambda old: two(b=1, metadata=made(old.metadata)))
    metadata = {"name": "a", "uid": "1", "annotations": {"old": "1"}}
    converted = convert(app, "v2", a=1, metadata=metadata)
    assert converted["metadata"] == {"name": "a", "uid": "1", "labels": {"n": "1"}, **annotations}


def test_a_conversion_ignores_constraints_and_then_tries_the_repair():
    one = version("v1", "parts", list[Part], repair=lambda raw: raw | {"parts": [raw["parts"]]})
    two = version("v2", "items", list[Part], storage=True)
    app = Operator("test")
    app.convert(one, two)(lambda old: two(items=old.parts))
    app.convert(two, one)(lambda new: one(parts=new.items))
    part = {"name": "refused", "colour": "blue", "mode": "z", "unknown": 1}
    assert convert(app, "v2", parts=[part])["items"] == [part]
    assert convert(app, "v2", parts=part)["items"] == [part]
    with pytest.raises(ValueError, match=r"parts\[0\]\.name is missing"):
        convert(app, "v2", parts={})


def test_round_trip_names_the_field_that_is_lost():
    app, one = chain()
    round_trip(app, one(a=1, status={"kept": True}))
    with pytest.raises(AssertionError, match="a does not survive v1 to v3 and back"):
        round_trip(app, one(a=2))
    with pytest.raises(ValueError, match="no other version"):
        round_trip(Operator("test"), one(a=1))


def test_versions_of_one_shape_make_one_crd_without_a_webhook():
    [crd] = together(version("v1", "a", deprecated="Old"), version("v2", "a", storage=True))
    old, new = crd["spec"]["versions"]
    assert (old["storage"], old["deprecationWarning"], new["storage"]) == (False, "Old", True)
    assert "conversion" not in crd["spec"]


def test_the_same_schema_is_no_short_cut_past_the_functions():
    one, two, three = version("v1", "a"), version("v2", "b"), version("v3", "a", storage=True)
    app = Operator("test")
    app.convert(one, two)(lambda old: two(b=old.a * 1024))
    app.convert(two, three)(lambda old: three(a=old.b))
    with pytest.raises(ValueError, match="from v3 to v1"):
        registry_of(app).versions()
    app.convert(three, two)(lambda new: two(b=new.a))
    app.convert(two, one)(lambda new: one(a=new.b // 1024))
    assert convert(app, "v3", a=2)["a"] == 2048


def test_every_right_of_the_webhooks_is_for_one_object():
    app, _ = chain()
    app.validate("pods", name="a")(lambda review, ctx: None)
    objects = installation(app, "a.py", "image", "home", None)
    rules = [rule for one in objects for rule in one.get("rules", ())]
    assert sorted((*one["resourceNames"], *one["verbs"]) for one in rules) == [
        ("test-webhook-tls", "create", "get", "patch"),
        ("test.home", "get", "patch"),
        ("things.example.com", "get", "patch"),
    ]
    way = objects[0]["spec"]["conversion"]["webhook"]["clientConfig"]
    assert way == {"service": way["service"] | {"name": "test-webhooks", "namespace": "home"}}
    [webhook] = objects[-1]["webhooks"]
    [left_out] = webhook["namespaceSelector"]["matchExpressions"]
    assert (left_out["operator"], left_out["values"]) == ("NotIn", ["kube-system"])


def test_a_review_for_a_test_holds_copies_and_knows_its_operation():
    obj = {"metadata": {"namespace": "shop"}}
    made = review(obj)
    made.object["metadata"].clear()
    assert (made.operation, made.namespace, obj["metadata"]) == (
        "CREATE",
        "shop",
        {"namespace": "shop"},
    )
    assert review(obj, obj).operation == "UPDATE" and review(obj, operation="DELETE").old == obj


@pytest.mark.parametrize(
    ("wrong", "cure"),
    [
        (lambda: hook(operations="CREATE"), "a list of some of these"),
        (lambda: hook("mutate", operations=["DELETE"]), r"Use @app\.validate"),
        (lambda: hook(timeout=31), "from 1 to 30"),
        (lambda: hook(failure_policy="ignore"), "'Fail' or 'Ignore'"),
        (lambda: hook(labels="size>1"), "List the values"),
        (lambda: hook(subresource="pods/exec"), "like 'status'"),
        (lambda: hook(subresource="scale", labels="a"), "read the object by review.name"),
        (lambda: hook(subresource="exec", operations=["CREATE"]), "only in CONNECT"),
        (lambda: hook(operations=["CONNECT"]), "never be called"),
        (lambda: hook(subresource="log"), "no hook for a read"),
        (lambda: hook("mutate", reinvoke="IfNeeded"), "True or False"),
        (lambda: hook(name="a/b"), "Pass name="),
        (lambda: Operator("a").validate(hook), "Name the kind"),
        (lambda: Operator("a").validate("pods", name="a")(lambda obj: None), r"\(review, ctx\)"),
        (lambda: Operator("a").convert("pods", "pods")(str), "two @custom_resource classes"),
        (lambda: version("v1", "a", deprecated=True), "one line"),
        (lambda: together(version("v1", "a"), version("v2", "a")), "storage=True to exactly one"),
        (
            lambda: together(version("v1", "a"), version("v2", "a", scope="Cluster")),
            "one kind= and",
        ),
        (
            lambda: together(version("v1", "a"), version("v2", "b", storage=True)),
            r"@app\.convert\(Thingv1, Thingv2\)",
        ),
    ],
)
def test_a_wrong_declaration_is_refused_with_its_cure(wrong, cure):
    with pytest.raises(ValueError, match=cure):
        wrong()


def test_a_gap_in_the_conversions_is_refused_at_import(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    source = (ROOT / "examples/backups/backups.py").read_text()
    (tmp_path / "with_a_gap.py").write_text(source.replace("@app.convert(Backup, BackupV1)", ""))
    with pytest.raises(SetupError, match=r"from v2 to v1.*@app\.convert\(Backup, BackupV1\)"):
        load_operator(str(tmp_path / "with_a_gap.py"))
