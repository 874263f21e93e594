"""Small classes for one test each, and their CRDs."""

import contextlib
from typing import Annotated

from msgspec import Meta

from reconciler import Condition, Operator, Resource, Struct, custom_resource
from reconciler.api.operator import registry_of
from reconciler.testing import eventually


def limited(type_, **limits):
    return Annotated[type_, Meta(**limits)]


def ready(type_="Ready"):
    return Condition(type=type_, status="True")


def struct_with(*fields, name="Part", base=Struct, **options):
    """Each field is (name, type) or (name, type, default)."""
    body = {field: default[0] for field, _, *default in fields if default}
    body["__annotations__"] = {field: annotation for field, annotation, *_ in fields}
    return type(base)(name, (base,), body, **options)


def kind_with(*fields, name="Thing", **options):
    cls = struct_with(*fields, name=name, base=Resource)
    return custom_resource(**{"group": "example.com", "version": "v1", **options})(cls)


def operator_of(*classes):
    app = Operator("test")
    for cls in classes:
        app.permit(cls, ["get"])
    return app


@contextlib.contextmanager
def installed(kube, cls):
    """Quicker than the control plane's own way, which also restarts the garbage collector."""
    [crd] = registry_of(operator_of(cls)).crds()
    kube.apply(crd)
    try:
        eventually(lambda: kube.serves(crd["metadata"]["name"]))
        yield crd
    finally:
        kube.delete("crd", crd["metadata"]["name"])
