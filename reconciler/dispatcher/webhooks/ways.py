"""A registration's *ways* to a webhook, which are its `clientConfig`s, and whose they are."""

import base64
import re
from urllib.parse import urlsplit

from reconciler.hooks.configurations import Registration
from reconciler.hooks.names import service_name
from reconciler.objects.values import Object

_LOOPBACK = ("127.0.0.1", "::1", "localhost")


def ways_in(registered: Object) -> list[Object]:
    """Those of a CRD or of a configuration."""
    conversion = registered.get("spec", {}).get("conversion", {}).get("webhook")
    return [one["clientConfig"] for one in registered.get("webhooks") or [conversion] if one]


def is_ours(way: Object, ours: Registration) -> bool:
    """A developer's URL may change from one start to the next, and is still the same copy's."""
    if not ours.url:
        return service_of(way) == (ours.namespace, service_name(ours.operator.name))
    if "url" not in way:
        return False
    is_near = urlsplit(way["url"]).hostname in (urlsplit(ours.url).hostname, *_LOOPBACK)
    return is_near or bool(_authorities(way.get("caBundle", "")) & _authorities(ours.ca_bundle))


def service_of(way: Object) -> tuple[str, str] | None:
    return (way["service"]["namespace"], way["service"]["name"]) if "service" in way else None


def described(way: Object) -> str:
    service = service_of(way)
    return f"the Service {'/'.join(service)}" if service else str(way["url"])


def without_claims_of(manager: str, registered: Object) -> list[Object] | None:
    """Its `managedFields` without what that manager's patches own. None if they own nothing.

    An owned bundle would keep its conversion alive, so no apply could drop that.
    """
    entries = registered["metadata"].get("managedFields") or []
    ours = (manager, "Update", "")
    rest = [
        it for it in entries if (it["manager"], it["operation"], it.get("subresource", "")) != ours
    ]
    return None if len(rest) == len(entries) else rest or [{}]  # An empty list changes nothing.


def _authorities(bundle: str) -> set[bytes]:
    return set(re.findall(rb"BEGIN CERTIFICATE-+([^-]+)", base64.b64decode(bundle)))
