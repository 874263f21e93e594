"""An operator whose CRD has two versions, and writing to it as several managers would."""

import json

import pytest

from reconciler.api.operator import registry_of
from reconciler.api.target import load_operator
from reconciler.local.control_plane import LocalControlPlane
from support.webhooks import port_of

APPLY, MERGE = "application/apply-patch+yaml", "application/merge-patch+json"
SOURCE = """
from reconciler import Operator, Resource, Struct, custom_resource

class Limits(Struct):
    low: int = 1
    high: int | None = None

class Variable(Struct):
    name: str
    value: str

class Audit(Struct):
    level: int | None = None

class SpecV1(Struct):
    size: int
    target: str
    image: str | None = None
    keep: int = 7
    mode: str = "a"
    minutes: int | None = None
    legacy: str | None = None
    limits: Limits | None = None
    env: dict[str, str] | None = None
    audit: bool = False

class Spec(Struct):
    size: int
    bucket: str
    folder: str = ""
    picture: str | None = None
    keep: int = 7
    style: str = "a"
    seconds: int | None = None
    tls: str | None = None
    bounds: Limits | None = None
    env: list[Variable] | None = None
    audit: Audit | None = None

class StatusV1(Struct):
    url: str | None = None
    count: int | None = None

class Status(Struct):
    address: str | None = None
    count: int | None = None

@custom_resource(group="GROUP", version="v1", kind="Thing", storage="STORED" == "v1")
class ThingV1(Resource):
    spec: SpecV1
    status: StatusV1 | None = None

@custom_resource(group="GROUP", version="v2", storage="STORED" == "v2")
class Thing(Resource):
    spec: Spec
    status: Status | None = None

app = Operator("things")

@app.convert(ThingV1, Thing)
def up(old):
    it = old.spec
    bucket, _, folder = it.target.partition("/")
    seconds = None if it.minutes is None else it.minutes * 60
    spec = Spec(size=it.size, bucket=bucket, folder=folder, picture=it.image, keep=it.keep,
                style=it.mode, seconds=seconds, bounds=it.limits)
    spec.env = it.env and [Variable(name=name, value=value) for name, value in it.env.items()]
    spec.audit = Audit() if it.audit else None
    status = old.status and Status(address=old.status.url, count=old.status.count)
    return Thing(spec=spec, status=status)

@app.convert(Thing, ThingV1)
def down(new):
    it = new.spec
    target = f"{it.bucket}/{it.folder}" if it.folder else it.bucket
    minutes = None if it.seconds is None else it.seconds // 60
    spec = SpecV1(size=it.size, target=target, image=it.picture, keep=it.keep, mode=it.style,
                  minutes=minutes, limits=it.bounds, audit=it.audit is not None)
    spec.env = it.env and {one.name: one.value for one in it.env}
    status = new.status and StatusV1(url=new.status.address, count=new.status.count)
    return ThingV1(spec=spec, status=status)

@app.reconcile(Thing, labels="held", finalize=lambda obj, ctx: None)
def thing(obj, ctx):
    ctx.set_status(Status(address=obj.spec.bucket))
"""


@pytest.fixture(scope="package")
def plane():
    """Its own, since a conversion that nobody serves would hold up other tests' deletions."""
    with LocalControlPlane() as plane:
        yield plane


class Things:
    """One installation of the operator, under a group of its own."""

    def __init__(self, plane, run_operator, folder, group, stored):
        self.plane, self.group, self.target = plane, group, folder / f"{group.split('.')[0]}.py"
        self.kube = plane.client.in_namespace("default")
        self.target.write_text(SOURCE.replace("GROUP", group).replace("STORED", stored))
        [self.crd] = registry_of(load_operator(str(self.target))).crds()
        self.kube.apply(self.crd)
        self.operator = run_operator(self.target, kubeconfig=plane.kubeconfig, scoped=False)
        port_of(self.operator)
        self.operator.wait_for_log("Controller thing started")

    def get(self, version, name, plural="things"):
        return json.loads(self.kube.request("GET", self._path(version, plural, name)))

    def write(self, how, manager, version, name, fields, *, kind="Thing", force=False):
        """`how` is APPLY or MERGE. Fields with a status go to that subresource."""
        head = {"apiVersion": f"{self.group}/{version}", "kind": kind}
        body = head | fields | {"metadata": {"name": name, **fields.get("metadata", {})}}
        path = self._path(version, f"{kind.lower()}s", name) + "/status" * ("status" in fields)
        query = {"fieldManager": manager} | ({"force": "true"} if force else {})
        options = {"query": query, "content_type": how, "retry": False}
        return json.loads(self.kube.request("PATCH", path, body, **options))

    def _path(self, version, plural, name):
        return f"/apis/{self.group}/{version}/namespaces/default/{plural}/{name}"
