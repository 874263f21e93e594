"""Reads and merges kubeconfig files by kubectl's rules. No message quotes their contents.

The merger in `kubernetes` lets the last current-context win where kubectl takes the first, reads
only the locale's encoding, and puts whole entries, tokens included, into its errors.
"""

import json
import os
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import yaml

from reconciler.errors import SetupError


class Cluster(msgspec.Struct, rename="kebab", omit_defaults=True):
    server: str = ""
    certificate_authority: str = ""
    certificate_authority_data: str = ""
    insecure_skip_tls_verify: bool = False
    tls_server_name: str = ""
    proxy_url: str = ""
    extensions: list[dict[str, Any]] = []


class Variable(msgspec.Struct):
    name: str
    value: str = ""


class Plugin(msgspec.Struct, rename="camel"):
    command: str
    api_version: str
    args: list[str] = []
    env: list[Variable] = []
    install_hint: str = ""
    provide_cluster_info: bool = False
    interactive_mode: str = "IfAvailable"


class AuthProvider(msgspec.Struct):
    name: str
    config: dict[str, str] = {}


class User(msgspec.Struct, rename="kebab"):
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


class Context(msgspec.Struct):
    cluster: str = ""
    user: str = ""
    namespace: str = ""


class _Named(msgspec.Struct):
    """An item of any of the three lists."""

    name: str
    cluster: Cluster = msgspec.field(default_factory=Cluster)
    user: User = msgspec.field(default_factory=User)
    context: Context = msgspec.field(default_factory=Context)


class _File(msgspec.Struct, rename="kebab"):
    current_context: str = ""
    clusters: list[_Named] = []
    users: list[_Named] = []
    contexts: list[_Named] = []


class Selection(msgspec.Struct):
    """One context, with every path in it made absolute."""

    name: str
    context: Context
    cluster: Cluster
    user: User


def find_kubeconfigs(explicit: str | None) -> list[Path]:
    """Empty only if none was asked for: a mistyped path must not lead to another cluster."""
    if explicit:
        return [_absolute(explicit)]
    listed = [_absolute(each) for each in os.getenv("KUBECONFIG", "").split(os.pathsep) if each]
    candidates = listed or [_absolute("~/.kube/config")]
    found = [path for path in candidates if os.path.exists(path)]
    if listed and not found:
        raise SetupError(
            f"KUBECONFIG names {_join(listed)}, which does not exist. Correct it, or unset it."
        )
    return found


def select_context(paths: list[Path], name: str | None) -> Selection:
    files = [_read(path) for path in paths]
    where = f"The kubeconfig {_join(paths)}"
    if all(file == _File() for file in files):
        raise SetupError(f"{where} is empty. Pass --kubeconfig with one that names a cluster.")
    # The first file to define a name wins, with the whole of its entry.
    contexts = {each.name: each.context for file in files[::-1] for each in file.contexts}
    clusters = {each.name: each.cluster for file in files[::-1] for each in file.clusters}
    users = {each.name: each.user for file in files[::-1] for each in file.users}
    name = name or next((file.current_context for file in files if file.current_context), "")
    if name not in contexts:
        lack = f"no context {name!r}" if name else "no current-context"
        cure = f"Pass --context with one of: {', '.join(sorted(contexts))}."
        raise SetupError(
            f"{where} has {lack}. {cure if contexts else 'Add one: kubectl config set-context.'}"
        )
    context = contexts[name]

    def look_up(what: str, wanted: str, entries: dict[str, _Entry]) -> _Entry:
        if wanted not in entries:
            choices = f", or use one of: {', '.join(sorted(entries))}" if entries else ""
            raise SetupError(
                f"{where} has no {what} {wanted!r}, which context {name!r} needs. Add it{choices}."
            )
        return entries[wanted]

    cluster = look_up("cluster", context.cluster, clusters)
    user = look_up("user", context.user, users) if context.user else User()
    return Selection(name, context, cluster, user)


_Entry = TypeVar("_Entry", Cluster, User)


def _read(path: Path) -> _File:
    try:
        file = msgspec.convert(_without_nulls(_parse(path.read_bytes()) or {}), _File)
    except FileNotFoundError:
        raise SetupError(f"The kubeconfig {path} does not exist. Check the path.") from None
    except OSError as error:
        raise SetupError(
            f"The kubeconfig {path} cannot be read ({error.strerror}). Check the path and its mode."
        ) from None
    except (ValueError, yaml.YAMLError, RecursionError) as error:
        raise SetupError(
            f"The kubeconfig {path} {_flaw(error)}. Mend it, or fetch it again from the cluster."
        ) from None
    for entries in (file.clusters, file.users, file.contexts):
        names = [entry.name for entry in entries]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise SetupError(f"The kubeconfig {path} defines {repeated[0]!r} twice. Remove one.")
    _anchor_paths(file, path.parent)
    return file


class _Loader(yaml.SafeLoader):
    """Leaves what looks like a date as text, as Go does."""


_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


def _parse(content: bytes) -> object:
    text = content.decode(json.detect_encoding(content))  # UTF-8, -16 or -32, with a BOM or not.
    try:
        return json.loads(text)  # First, because YAML forbids the tabs that JSON allows.
    except ValueError:
        return yaml.load(text.rstrip().removesuffix("\n---") + "\n", _Loader)


def _flaw(error: Exception) -> str:
    match error:
        case msgspec.ValidationError():
            return f"has the wrong shape: {error}"  # This names types and fields, never values.
        case UnicodeDecodeError():
            return "is not UTF-8 or UTF-16 text"
        case yaml.MarkedYAMLError(problem_mark=mark) if mark:
            return f"is not valid YAML or JSON at line {mark.line + 1}, column {mark.column + 1}"
    return "is not valid YAML or JSON"


def _without_nulls(value: object) -> object:
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return [_without_nulls(item) for item in value] if isinstance(value, list) else value


def _anchor_paths(file: _File, folder: Path) -> None:
    def anchored(path: str) -> str:
        return path and str(folder / path)

    for cluster in (entry.cluster for entry in file.clusters):
        cluster.certificate_authority = anchored(cluster.certificate_authority)
    for user in (entry.user for entry in file.users):
        user.token_file = anchored(user.token_file)
        user.client_certificate = anchored(user.client_certificate)
        user.client_key = anchored(user.client_key)
        if user.plugin and os.sep in user.plugin.command:  # A bare name is looked up in PATH.
            user.plugin.command = anchored(user.plugin.command)


def _absolute(path: str) -> Path:
    return Path(os.path.expanduser(path)).absolute()


def _join(paths: list[Path]) -> str:
    return os.pathsep.join(map(str, paths))
