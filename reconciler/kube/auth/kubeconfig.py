"""Reads and merges kubeconfig files by kubectl's rules. No message quotes their contents.

The merger in `kubernetes` lets the last current-context win where kubectl takes the first, reads
only the locale's encoding, and puts whole entries, tokens included, into its errors.
"""

import os
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec

from reconciler.errors import SetupError
from reconciler.kube.documents.reader import Malformed, read_documents
from reconciler.kube.patches import without_nulls
from reconciler.text import printable

# All other fields are text. kubectl refuses `name: y` or `namespace: 1e3`, but they are clear.
NOT_TEXT = ("insecure-skip-tls-verify", "disable-compression", "provideClusterInfo", "extension")


class KubeCluster(msgspec.Struct, rename="kebab", omit_defaults=True):
    server: str = ""
    certificate_authority: str = ""
    certificate_authority_data: str = ""
    insecure_skip_tls_verify: bool = False
    tls_server_name: str = ""
    proxy_url: str = ""
    # These are only passed on to an exec plugin.
    disable_compression: Any = False
    extensions: list[Any] = []


class Variable(msgspec.Struct):
    name: str
    value: str = ""


class Plugin(msgspec.Struct, rename="camel"):
    command: str
    api_version: str
    args: list[str | None] = []
    env: list[Variable] = []
    install_hint: str = ""
    provide_cluster_info: bool = False
    interactive_mode: str = "IfAvailable"


class AuthProvider(msgspec.Struct):
    name: str
    config: dict[str, str] = {}


class KubeUser(msgspec.Struct, rename="kebab"):
    token: str = ""
    token_file: str = msgspec.field(default="", name="tokenFile")
    username: str = ""
    password: str = ""
    client_certificate: str = ""
    client_certificate_data: str = ""
    client_key: str = ""
    client_key_data: str = ""
    plugin: Plugin | None = msgspec.field(default=None, name="exec")
    auth_provider: AuthProvider | None = None
    as_user: str = msgspec.field(default="", name="as")
    as_uid: str = ""
    as_groups: list[str] = []
    as_user_extra: dict[str, Any] = {}


class KubeContext(msgspec.Struct):
    cluster: str = ""
    user: str = ""
    namespace: str = ""


class _File(msgspec.Struct, rename="kebab"):
    """Its entries are checked when they are used, so a flaw in another does no harm."""

    current_context: str = ""
    clusters: list[Any] = []
    users: list[Any] = []
    contexts: list[Any] = []


class Selection(msgspec.Struct):
    """One context, with every path in it made absolute."""

    name: str
    context: KubeContext
    cluster: KubeCluster
    user: KubeUser


def find_kubeconfigs(explicit: str | None) -> list[Path]:
    """Empty only if none was asked for: a mistyped path must not lead to another cluster."""
    if explicit:
        return [_absolute(explicit)]
    listed = [_absolute(each) for each in os.getenv("KUBECONFIG", "").split(os.pathsep) if each]
    if not listed:
        default = _absolute("~/.kube/config")
        if not os.path.exists(default):
            return []
        # In a pod, one with nothing in it does not hide the service account.
        is_pod = os.getenv("KUBERNETES_SERVICE_HOST")
        return [] if is_pod and _read(default) == _File() else [default]
    if found := [path for path in listed if os.path.exists(path)]:
        return found
    raise SetupError(
        f"KUBECONFIG names {_join(listed)}, which does not exist. Correct it, or unset it."
    )


def select_context(paths: list[Path], name: str | None) -> Selection:
    files = {path: _read(path) for path in paths}
    where = f"The kubeconfig {_join(paths)}"
    if all(file == _File() for file in files.values()):
        raise SetupError(f"{where} is empty. Pass --kubeconfig with one that names a cluster.")
    contexts = _Section(KubeContext, {path: file.contexts for path, file in files.items()})
    clusters = _Section(KubeCluster, {path: file.clusters for path, file in files.items()})
    users = _Section(KubeUser, {path: file.users for path, file in files.items()})
    name = name or next((f.current_context for f in files.values() if f.current_context), "")
    context = contexts.get(name)
    if context is None:
        lack = f"no context {name!r}" if name else "no current-context"
        cure = "Add one: kubectl config set-context."
        if contexts.names:
            cure = f"Pass --context with one of: {contexts.names}."
        raise SetupError(f"{where} has {lack}. {cure}")

    def missing(what: str, wanted: str, names: str) -> SetupError:
        choices = f", or use one of: {names}" if names else ""
        return SetupError(
            f"{where} has no {what} {wanted!r}, which context {name!r} needs. Add it{choices}."
        )

    cluster = clusters.get(context.cluster)
    if cluster is None:
        raise missing("cluster", context.cluster, clusters.names)
    user = users.get(context.user)
    # Plain HTTP, as to `kubectl proxy`, needs no user. Elsewhere kubectl would prompt for one.
    if user is None and context.user and not cluster.server.startswith("http://"):
        raise missing("user", context.user, users.names)
    return Selection(name, context, cluster, user or KubeUser())


_Item = TypeVar("_Item", KubeContext, KubeCluster, KubeUser)


class _Section(Generic[_Item]):
    """The contexts, the clusters or the users. The first file to define a name wins, whole."""

    def __init__(self, shape: type[_Item], items_by_file: dict[Path, list[Any]]) -> None:
        self._shape: type[_Item] = shape
        self._what = shape.__name__.removeprefix("Kube").lower()  # The field that holds it.
        self._definitions: dict[str, list[tuple[Path, object]]] = {}
        for path, items in items_by_file.items():
            for item in items:
                if isinstance(item, dict) and isinstance(name := item.get("name", ""), str):
                    self._definitions.setdefault(name, []).append((path, item.get(self._what, {})))
        self.names = printable(", ".join(sorted(filter(None, self._definitions))))

    def get(self, name: str) -> _Item | None:
        if name not in self._definitions:
            return None
        (path, body), *others = self._definitions[name]
        if any(other_path == path for other_path, _ in others):
            raise SetupError(f"The kubeconfig {path} defines {name!r} twice. Remove one.")
        try:
            entry = msgspec.convert(body, self._shape)
        except msgspec.ValidationError as error:  # It names types and fields, never values.
            raise _flawed(path, f"has the wrong shape in {self._what} {name!r}: {error}") from None
        _anchor_paths(entry, path.parent)
        return entry


def _read(path: Path) -> _File:
    try:
        # As in kubectl, whatever follows the first document is ignored.
        document = next(read_documents(path.read_bytes(), typed_keys=NOT_TEXT), None)
        # A null field counts as absent, except in an extension, which is not ours to interpret.
        return msgspec.convert(without_nulls(document or {}, ("extension",)), _File)
    except FileNotFoundError:
        raise SetupError(f"The kubeconfig {path} does not exist. Check the path.") from None
    except OSError as error:
        raise SetupError(
            f"The kubeconfig {path} cannot be read ({error.strerror}). Check the path and its mode."
        ) from None
    except Malformed as error:
        raise _flawed(path, str(error)) from None
    except msgspec.ValidationError as error:
        raise _flawed(path, f"has the wrong shape: {error}") from None


def _flawed(path: Path, flaw: str) -> SetupError:
    return SetupError(f"The kubeconfig {path} {flaw}. Mend it, or fetch it again from the cluster.")


def _anchor_paths(entry: KubeContext | KubeCluster | KubeUser, folder: Path) -> None:
    def anchored(path: str) -> str:
        # Where the folder is a link, kubectl's `..` leads beside the link, not beside its target.
        beside_link = path if os.path.isabs(path) else os.path.normpath(folder / path)
        return path and (beside_link if os.path.exists(beside_link) else str(folder / path))

    if isinstance(entry, KubeCluster):
        entry.certificate_authority = anchored(entry.certificate_authority)
    elif isinstance(entry, KubeUser):
        entry.token_file = anchored(entry.token_file)
        entry.client_certificate = anchored(entry.client_certificate)
        entry.client_key = anchored(entry.client_key)
        if entry.plugin and os.sep in entry.plugin.command:  # A bare name is looked up in PATH.
            entry.plugin.command = anchored(entry.plugin.command)


def _absolute(path: str) -> Path:
    return Path(os.path.expanduser(path)).absolute()


def _join(paths: list[Path]) -> str:
    return os.pathsep.join(map(str, paths))
