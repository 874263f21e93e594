"""What a URL of the API server is about, for requests that were not built from a resource."""

import re
from typing import NamedTuple
from urllib.parse import quote, unquote, urlsplit

_API_PATH = re.compile(r"/(?:api|apis/([^/]+))/(v[^/]*)/(.+?)/?$")


class Locator(NamedTuple):
    group: str
    version: str
    plural: str
    namespace: str = ""
    name: str = ""
    subresource: str = ""

    @property
    def resource(self) -> str:
        """As kubectl prints it."""
        return f"{self.plural}.{self.group}" if self.group else self.plural

    @property
    def collection(self) -> "Locator":
        return self._replace(name="", subresource="")

    @property
    def path(self) -> str:
        root = ["apis", self.group] if self.group else ["api"]
        scope = ["namespaces", self.namespace] if self.namespace else []
        parts = filter(None, [*root, self.version, *scope, self.plural, self.name])
        tail = f"/{self.subresource}" if self.subresource else ""
        return "".join(f"/{quote(part, safe='')}" for part in parts) + tail


def locator_of(url: str) -> Locator | None:
    """None if it names no resource, as /version does."""
    if not (match := _API_PATH.search(urlsplit(url).path)):
        return None
    parts, namespace = [unquote(part) for part in match[3].split("/")], ""
    if parts[0] == "namespaces" and parts[2:] not in ([], ["status"], ["finalize"]):
        namespace, parts = parts[1], parts[2:]
    name, subresource = "".join(parts[1:2]), "/".join(parts[2:])
    return Locator(match[1] or "", match[2], parts[0], namespace, name, subresource)
