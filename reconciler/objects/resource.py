"""One kind of object, as discovery describes it, and the URLs that reach it."""

from urllib.parse import quote

import msgspec

_UNDER_K8S_IO = """admissionregistration apiextensions apiregistration authentication authorization
    certificates coordination discovery events flowcontrol.apiserver internal.apiserver networking
    node rbac.authorization resource scheduling storage storagemigration"""
# Their kinds are Go types inside the API server. A name proves nothing: Gateway API's
# gateway.networking.k8s.io is made of CRDs.
_BUILT_IN_GROUPS = {"", "apps", "autoscaling", "batch", "policy"}
_BUILT_IN_GROUPS |= {f"{name}.k8s.io" for name in _UNDER_K8S_IO.split()}


def is_built_in(group: str) -> bool:
    return group in _BUILT_IN_GROUPS


class ResourceType(msgspec.Struct, frozen=True, array_like=True, cache_hash=True):
    group: str
    version: str
    plural: str
    kind: str
    namespaced: bool
    has_status: bool = False
    can_watch: bool = True
    has_scale: bool = False
    cluster: str = ""  # The name of the member cluster that serves it. Empty at home.

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}" if self.group else self.version

    @property
    def name(self) -> str:
        """As kubectl prints it. Every version of one resource has the same name."""
        return f"{self.plural}.{self.group}" if self.group else self.plural

    @property
    def id(self) -> str:
        """The name with its cluster, as `east:pods`. Tables of resources use this as their key."""
        name = f"{self.plural}.{self.group}" if self.group else self.plural
        return f"{self.cluster}:{name}" if self.cluster else name

    def path(self, namespace: str = "", name: str = "", subresource: str = "") -> str:
        root = f"/apis/{self.group}" if self.group else "/api"
        scope = f"/namespaces/{_segment(namespace)}" if namespace and self.namespaced else ""
        tail = f"/{_segment(name)}" if name else ""
        tail += f"/{_segment(subresource)}" if subresource else ""
        return f"{root}/{self.version}{scope}/{self.plural}{tail}"


NAMESPACES = ResourceType("", "v1", "namespaces", "Namespace", namespaced=False)


def check_segment(text: str) -> None:
    # The server unescapes before it routes, so escaping alone would not keep these in place.
    if text in (".", "..") or "/" in text:
        raise ValueError(f"{text!r} cannot be a Kubernetes name: '/', '.' and '..' are reserved.")


def _segment(text: str) -> str:
    if text.isascii() and text.replace("-", "").isalnum():
        return text
    check_segment(text)
    return quote(text, safe="")


def object_key(namespace: str, name: str) -> str:
    return f"{namespace}/{name}" if namespace else name


def split_key(key: str) -> tuple[str, str]:
    """The namespace, empty for a cluster-scoped object, and the name.

    An object's key never holds a cluster, since its resource does. A queue's key may, so it goes
    through `split_cluster` first.
    """
    namespace, _, name = key.rpartition("/")
    return namespace, name


def cluster_prefix(cluster: str) -> str:
    """What stands before an object's key in a queue: `east:` in `east:shop/blog`. Empty at home."""
    return f"{cluster}:" if cluster else ""


def split_cluster(key: str) -> tuple[str, str]:
    """The cluster and the object's key, of a key that is known to be in a member cluster.

    The text alone cannot tell, because `system:basic-user` is a name at home. So the keys of one
    controller are all at home, or all in members.
    """
    cluster, colon, rest = key.partition(":")
    return (cluster, rest) if colon else ("", key)
