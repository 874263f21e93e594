"""Python names where the names on the wire belong."""

import re
from typing import Any

import pytest
from msgspec import field

from reconciler import Operator, ReferencedBy, Resource, Struct, Watch, custom_resource
from reconciler.typed.spelling import check_keys, check_path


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
    with pytest.raises(ValueError, match=re.escape(f" Write {right}.")):
        check_path(Team, given)
    check_path(Team, right)


@pytest.mark.parametrize(
    "text",
    ["spec.users[].kept_name", "spec.values.secret_name", "spec.byZone.by_zone", "spec.not_known"],
)
def test_an_underscore_alone_is_no_fault(text):
    assert check_path(Team, text) is None


def test_a_kind_without_a_class_is_not_judged():
    assert check_path("teams", "spec.secret_name") is None
    assert check_keys(dict, {"spec": {"secret_name": 1}}) is None


def test_the_keys_of_a_dict_are_checked_at_every_depth():
    fields = {"secret_name": "a", "users": [{"pod_ip": "a"}] * 2, "values": {"secret_name": 1}}
    expected = (
        "A Team has no status.secret_name, status.users[].pod_ip on the wire. "
        "Write status.secretName, status.users[].podIP."
    )
    with pytest.raises(ValueError, match=re.escape(expected)):
        check_keys(Team, fields, "status")
    with pytest.raises(ValueError, match=re.escape(expected)):
        check_keys(Team, {"status": fields})
    check_keys(Team, {"secretName": None, "byZone": {"by_zone": {}}}, "spec")


def declare(kind, **options):
    Operator("test").reconcile(kind, name="teams", **options)(lambda obj, ctx: None)


@pytest.mark.parametrize(
    "options",
    [
        {"on": ["spec.secret_name"]},
        {"group": "spec.secret_name"},
        {"owns": [Watch(Team, on=["status.secret_name"])]},
        {"watches": [Watch("secrets", to=ReferencedBy("spec.users[].secret_name"))]},
    ],
)
def test_a_declared_path_that_could_match_nothing_is_refused(options):
    with pytest.raises(ValueError, match=r"Controller teams: .* Write s.*\.secretName"):
        declare(Team, **options)


def test_a_declared_path_is_checked_only_against_the_kind_that_it_looks_into():
    declare(Team, owns=[Watch("pods", on=["spec.secret_name"])])
    declare("pods", watches=[Watch(Team, to=ReferencedBy("spec.by_zone"))])


def test_a_field_that_our_own_crd_lacks_is_refused():
    class ClubSpec(Struct):
        host_name: str = ""
        extras: dict[str, Any] = field(default_factory=dict)

    @custom_resource(group="example.com", version="v1")
    class Club(Resource):
        spec: ClubSpec

    declare(Club, on=["spec.hostName", "spec.extras.any.thing", "metadata.labels.a", "kind"])
    with pytest.raises(ValueError, match=r"no field hostname there\. Choose from: hostName"):
        declare(Club, on=["spec.hostname"])
