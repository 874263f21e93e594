"""The schemaless custom kinds that every test's cluster has, and builders for objects."""

from harness.crds import schemaless_crd

GROUP = "example.com"


def crd(kind, *, group=GROUP, namespaced=True, status=True):
    definition = schemaless_crd(kind, group)
    definition["spec"]["scope"] = "Namespaced" if namespaced else "Cluster"
    if not status:
        definition["spec"]["versions"][0]["subresources"] = {}
    return definition


SHARED_CRDS = [crd("Widget"), crd("Gadget", status=False), crd("Region", namespaced=False)]


def custom_object(kind, name, spec=None, *, group=GROUP, **metadata):
    return {
        "apiVersion": f"{group}/v1",
        "kind": kind,
        "metadata": {"name": name, **metadata},
        "spec": spec or {},
    }


def widget(name, spec=None, **metadata):
    return custom_object("Widget", name, spec, **metadata)


def gadget(name, spec=None, **metadata):
    return custom_object("Gadget", name, spec, **metadata)


def region(name, spec=None, **metadata):
    return custom_object("Region", name, spec, **metadata)


def config_map(name, data=None, **metadata):
    return core_object("ConfigMap", name, metadata, data=data or {})


def core_object(kind, name, metadata=None, **fields):
    metadata = {"name": name, **(metadata or {})}
    return {"apiVersion": "v1", "kind": kind, "metadata": metadata, **fields}


def names(objects):
    return [obj["metadata"]["name"] for obj in objects]


def finalizers(kube, kind="widgets"):
    return {one["metadata"]["name"]: one["metadata"].get("finalizers") for one in kube.list(kind)}
