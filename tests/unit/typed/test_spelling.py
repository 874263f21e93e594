"""Python names where the names on the wire belong."""

from typing import Any

import pytest
from msgspec import field

from reconciler import Operator, ReferencedBy, Resource, Struct, Watch, custom_resource
from reconciler.typed.spelling import keys_warning, path_warning


class User(Struct):
    secret_name: str = ""
    pod_ip: str = field(default="", name="podIP")
    kept_name: str = field(default="", name="kept_name")
    deputies: list["User"] = field(default_factory=list)


class Spec(Struct):
    secret_name: str = ""
    users: list[User] | None = None
    by_zone: dict[str, User] = field(default_factory=dict)
    values: dict[str, Any] = field(default_factory=dict)


@custom_resource(group="example.com", version="v1", crd=False)
class Team(Resource):
    spec: Spec
    status: Spec | None = None


@pytest.mark.parametrize(
    ("given", "right"),
    [
        ("spec.secret_name", "spec.secretName"),
        ("spec.users[].deputies[].pod_ip", "spec.users[].deputies[].podIP"),
        ('spec.by_zone["a.b"].secret_name', 'spec.byZone["a.b"].secretName'),
        ("metadata.owner_references[].api_version", "metadata.ownerReferences[].apiVersion"),
        ("spec.users.secretName", "spec.users[].secretName"),
        ("api_version", "apiVersion"),
    ],
)
def test_a_misspelled_path_is_given_its_right_spelling(given, right):
    assert path_warning(Team, given).endswith(f" Write {right}.")
    assert path_warning(Team, right) is None


@pytest.mark.parametrize(
    "text",
    ["spec.users[].kept_name", "spec.values.secret_name", "spec.byZone.by_zone", "spec.not_known"],
)
def test_an_underscore_alone_is_no_fault(text):
    assert path_warning(Team, text) is None


def test_a_kind_without_a_class_is_not_judged():
    assert path_warning("teams", "spec.secret_name") is None
    assert keys_warning(dict, {"spec": {"secret_name": 1}}) is None


def test_the_keys_of_a_dict_are_checked_at_every_depth():
    fields = {"secret_name": "a", "users": [{"pod_ip": "a"}] * 2, "values": {"secret_name": 1}}
    expected = (
        "A Team has no status.secret_name, status.users[].pod_ip on the wire. "
        "Write status.secretName, status.users[].podIP."
    )
    assert keys_warning(Team, fields, "status") == expected
    assert keys_warning(Team, {"status": fields}) == expected
    assert keys_warning(Team, {"secretName": None, "byZone": {"by_zone": {}}}, "spec") is None


def test_each_declared_path_is_checked_against_the_kind_that_it_looks_into():
    app = Operator("test")

    @app.reconcile(
        Team,
        on=["spec.secret_name"],
        owns=[Watch(Team, on=["status.secret_name"]), Watch("pods", on=["spec.secret_name"])],
        watches=[Watch("secrets", to=ReferencedBy("spec.users[].secret_name"))],
    )
    def teams(obj, ctx):
        pass

    @app.reconcile("pods", watches=[Watch(Team, to=ReferencedBy("spec.by_zone"))])
    def pods(obj, ctx):
        pass

    assert app._warnings() == [
        f"Controller teams: The path {place}.secret_name matches nothing in a Team. "
        f"Write {place}.secretName."
        for place in ("spec", "status", "spec.users[]")
    ]
