"""Applying a CRD whose conversion an operator on this machine has registered by URL."""

from reconciler.errors import NotFound
from reconciler.local.client import Client
from reconciler.objects.values import Object

_CRDS = "customresourcedefinitions.apiextensions.k8s.io"


def beside_registered_conversion(client: Client, crd: Object) -> Object:
    """The CRD to apply. The server refuses a URL beside a Service, or beside no webhook."""
    name, spec = crd["metadata"]["name"], crd.get("spec") or {}
    try:
        stored = client.get(_CRDS, name)["spec"].get("conversion", {})
    except NotFound:
        return crd
    webhook = (spec.get("conversion") or {}).get("webhook")
    if "webhook" in stored and not webhook:
        # In one write with the versions, so that none is ever served without its conversion.
        client.patch(_CRDS, name, {"spec": {"conversion": None, "versions": spec.get("versions")}})
    elif "url" in _way(stored.get("webhook")) and "service" in _way(webhook):
        return crd | {"spec": spec | {"conversion": stored}}
    return crd


def _way(webhook: Object | None) -> Object:
    return (webhook or {}).get("clientConfig") or {}
