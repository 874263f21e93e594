"""Managers that write in both versions fare as they would on a CRD with only one.

Each write also goes to a twin that has one version with every field, so the server is the judge.
"""

import os
import random

import pytest
from support.versioned import APPLY, MERGE

from reconciler import ApiError, Operator, Resource, Struct, custom_resource
from reconciler.api.operator import registry_of
from reconciler.testing import eventually

SEEDS = range(int(os.environ.get("MANAGER_SEEDS", "2")))
STEPS = 30
# The twin's fields, with the values to try and the names in v1 and in v2.
FIELDS = {
    "size": ([1, 2, 3], "size", "size"),
    "target": (["a/b", "c/d", "e/f"], "target", "bucket"),
    "image": (["x", "y"], "image", "picture"),
    "keep": ([7, 8, 9], "keep", "keep"),
    "mode": (["a", "b", "c"], "mode", "style"),
    "seconds": ([90, 120, 180], "minutes", "seconds"),
    "legacy": (["k", "l"], "legacy", None),
    "tls": (["on", "off"], None, "tls"),
    "limits": ([{"low": 1}, {"low": 2}, {"high": 5}, {"low": 3, "high": 6}], "limits", "bounds"),
}
STATUS = {"url": (["u", "v"], "url", "address"), "count": ([1, 2], "count", "count")}
PLACE = {"v1": 1, "v2": 2}


class Limits(Struct):
    low: int = 1
    high: int | None = None


class TwinSpec(Struct):
    size: int
    target: str
    image: str | None = None
    keep: int = 7
    mode: str = "a"
    seconds: int | None = None
    legacy: str | None = None
    tls: str | None = None
    limits: Limits | None = None


class TwinStatus(Struct):
    url: str | None = None
    count: int | None = None


def install_twin(cluster):
    @custom_resource(group=cluster.group, version="v1")
    class Twin(Resource):
        spec: TwinSpec
        status: TwinStatus | None = None

    app = Operator("twin")
    app.permit(Twin, ["get"])
    cluster.kube.apply(registry_of(app).crds()[0])
    eventually(lambda: cluster.kube.serves(Twin))


def spelled(fields, version):
    """The twin's fields as that version has them."""
    known, result = FIELDS | STATUS, {}
    for name, value in fields.items():
        if (name, version) == ("target", "v2"):
            result |= dict(zip(("bucket", "folder"), value.split("/"), strict=True))
        elif (name, version) == ("seconds", "v1"):
            result["minutes"] = value and value // 60
        elif spelling := known[name][PLACE[version]]:
            result[spelling] = value
    return result


def chosen(dice, table, version, how, is_first):
    fields = {}
    for name, row in table.items():
        is_required = name in ("size", "target")
        if row[PLACE[version]] and dice.random() < (0.3 + is_required * (0.4 + is_first)):
            values = [it for it in row[0] if (it, version) != (90, "v1")]
            fields[name] = dice.choice(values + [None] * (how == MERGE and not is_required))
    return fields


def owners(obj):
    """Who owns which of the twin's fields."""
    found = set()
    for entry in obj["metadata"]["managedFields"]:
        at = 0 if obj["kind"] == "Twin" else PLACE[entry["apiVersion"].rpartition("/")[2]]
        for part, table in (("f:spec", FIELDS), ("f:status", STATUS)):
            for name, row in table.items():
                owned = entry["fieldsV1"].get(part, {}).get(f"f:{row[at] if at else name}")
                for leaf in (
                    () if owned is None else set(owned) - {"."} if name == "limits" else "-"
                ):
                    found.add((entry["manager"], entry["operation"], name, leaf))
    return found


def status_of(write, *arguments, **options):
    try:
        write(*arguments, **options)
    except ApiError as error:
        return error.status, error.message
    return 200, ""


@pytest.mark.parametrize("stored", ["v1", "v2"])
def test_no_valid_write_is_refused_and_no_value_or_owner_is_lost(things, stored):
    cluster, accepted = things(stored), 0
    install_twin(cluster)
    for seed in SEEDS:
        dice, name, story = random.Random(seed), f"seed-{seed}", []
        for step in range(STEPS):
            manager, version = dice.choice("abc"), dice.choice(["v1", "v2"])
            how = APPLY if step == 0 or dice.random() < 0.7 else MERGE
            part, table = ("status", STATUS) if step and dice.random() < 0.2 else ("spec", FIELDS)
            fields = chosen(dice, table, version, how, step == 0)
            force = how == APPLY and dice.random() < 0.6
            story.append(f"{name} {manager} {version} {how[12:17]} {force=} {fields}")
            told = "\n".join(story)

            to_twin = how, manager, "v1", name, {part: fields}
            expected = status_of(cluster.write, *to_twin, kind="Twin", force=force)
            if '"null"' in expected[1]:  # The server refuses to take the last field out of a map.
                story.pop()
                continue
            to_thing = how, manager, version, name, {part: spelled(fields, version)}
            outcome = status_of(cluster.write, *to_thing, force=force)
            assert outcome[0] == expected[0], f"{told}\n{outcome}\n{expected}"
            story[-1] += f" -> {outcome[0]}"
            accepted += outcome[0] == 200

            twin = cluster.get("v1", name, "twins")
            for one in PLACE:
                thing = cluster.get(one, name)
                for part in ("spec", "status"):
                    thing["spec"].pop("audit", None)  # Its default, in v1.
                    assert (thing.get(part) or {}) == spelled(twin.get(part) or {}, one), told
            assert owners(thing) == owners(twin), told
    assert accepted > len(SEEDS) * STEPS / 2
