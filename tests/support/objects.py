"""The schemaless custom kinds that every test's cluster has, and builders for objects."""

GROUP = "example.com"


def crd(kind, *, group=GROUP, namespaced=True, status=True):
    plural = f"{kind.lower()}s"
    version = {
        "name": "v1",
        "served": True,
        "storage": True,
        "schema": {
            "openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
        },
        "subresources": {"status": {}} if status else {},
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced" if namespaced else "Cluster",
            "names": {"kind": kind, "plural": plural},
            "versions": [version],
        },
    }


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
    return {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": name, **metadata},
        "data": data or {},
    }
