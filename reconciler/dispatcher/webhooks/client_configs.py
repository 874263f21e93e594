"""The `clientConfig`s by which a registration reaches a webhook, and whose they are."""

import base64
import re
from urllib.parse import urlsplit

from reconciler.objects.values import Object
from reconciler.registration.configurations import Registration
from reconciler.registration.names import service_name

_LOOPBACK = ("127.0.0.1", "::1", "localhost")


def client_configs_in(registered: Object) -> list[Object]:
    """Those of a CRD or of a configuration."""
    conversion = registered.get("spec", {}).get("conversion", {}).get("webhook")
    return [one["clientConfig"] for one in registered.get("webhooks") or [conversion] if one]


def is_ours(config: Object, ours: Registration) -> bool:
    """A developer's URL may change from one start to the next, and is still the same copy's."""
    if not ours.url:
        return service_of(config) == (ours.namespace, service_name(ours.operator.name))
    if "url" not in config:
        return False
    is_near = urlsplit(config["url"]).hostname in (urlsplit(ours.url).hostname, *_LOOPBACK)
    return is_near or bool(_authorities(config.get("caBundle", "")) & _authorities(ours.ca_bundle))


def service_of(config: Object) -> tuple[str, str] | None:
    return (
        (config["service"]["namespace"], config["service"]["name"]) if "service" in config else None
    )


def described(config: Object) -> str:
    service = service_of(config)
    return f"the Service {'/'.join(service)}" if service else str(config["url"])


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
