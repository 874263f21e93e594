"""`reconciler migrate`: storing every object in its CRD's stored version, so others can go."""

import contextlib
import time
from collections.abc import Iterator
from functools import partial

import msgspec

from reconciler.admin.cluster import Server
from reconciler.admin.progress import for_each, say
from reconciler.errors import Conflict, NotFound, SetupError
from reconciler.hooks.names import CRDS
from reconciler.kube.http import Request
from reconciler.kube.patches import MERGE_PATCH
from reconciler.objects.resource import ResourceType, object_key, split_key
from reconciler.objects.values import Object
from reconciler.text import count
from reconciler.typed.versions import Versions

SETTLE_SECONDS = 2  # A server that has not heard of the CRD's change still stores the old version.


def migrate(server: Server, versions: Versions, manager: str, *, dry_run: bool) -> bool:
    """False if objects were left. Raises SetupError or ApiError if it cannot begin."""
    name, stored = versions.name, versions.stored
    crd = _checked_crd(server, versions)
    old = [one for one in crd["status"]["storedVersions"] if one != stored]
    if not old:
        say(f"All {name} are stored in {stored} already.")
        return True
    time.sleep(0 if dry_run else SETTLE_SECONDS)
    seen: dict[str, str] = {}  # The resourceVersion that was judged, by key.
    left: dict[str, str] = {}
    for key, version, problem in _judged(server, versions, old):
        seen[key] = version
        if problem:
            left[key] = problem
    movable = [item for item in seen.items() if item[0] not in left]
    if dry_run:
        say(f"{len(movable):,} of the {name} would be stored in {stored}. Nothing was changed.")
    else:
        # Through an old version, an object that is moved already would make the way there and back.
        resource = versions.classes[stored].resource
        rewrite = partial(_rewrite, server, resource, manager)
        left |= {key: str(error) for (key, _), error in for_each(name, movable, rewrite)}
    for key, problem in sorted(left.items()):
        say(f"{name} {key} is left as it is: {problem}")
    if left:
        say(f"{count(len(left), 'object')} may still be stored in {' or '.join(old)}.")
    elif not dry_run:
        _trim(server, crd, stored)
        say(f"All {len(seen):,} {name} are stored in {stored}. You can drop {' and '.join(old)}.")
    return not left


def _checked_crd(server: Server, versions: Versions) -> Object:
    name, cure = versions.name, "Apply what `reconciler manifests` prints, and try again."
    try:
        crd = server.send(Request("GET", CRDS.path("", name)))
    except NotFound:
        raise SetupError(f"The CRD {name} is not installed. {cure}") from None
    installed = {one["name"]: one for one in crd["spec"]["versions"]}
    if not installed.get(versions.stored, {}).get("storage"):
        raise SetupError(f"The cluster does not store {name} in {versions.stored} yet. {cure}")
    if not installed[versions.stored]["served"]:
        raise SetupError(f"Objects are rewritten in {versions.stored}. Serve that version. {cure}")
    if versions.functions and crd["spec"].get("conversion", {}).get("strategy") != "Webhook":
        raise SetupError(f"The CRD {name} has no conversion, so fields would be lost. {cure}")
    for old in set(crd["status"]["storedVersions"]) - {versions.stored}:
        if not (
            old in versions.classes and versions.classes[old].served and installed[old]["served"]
        ):
            raise SetupError(
                f"Some {name} may be stored in {old}, and can be checked only in that version. "
                f"Keep its class, and serve it until they are migrated. {cure}"
            )
    return crd


def _judged(
    server: Server, versions: Versions, old: list[str]
) -> Iterator[tuple[str, str, str | None]]:
    """Nothing tells in which version an object is stored, so it is tried in each of them."""
    for version in old:
        for obj in server.list(versions.classes[version].resource, "", whole=True):
            try:
                field = versions.lost_through(obj, versions.stored)
                problem = field and f"{field} would not survive {versions.stored} and the way back."
            except Exception as error:
                problem = f"its conversion raised {type(error).__name__}: {error}"
            metadata = obj["metadata"]
            key = object_key(metadata.get("namespace", ""), metadata["name"])
            yield key, metadata["resourceVersion"], problem


def _rewrite(server: Server, resource: ResourceType, manager: str, seen: tuple[str, str]) -> None:
    """A patch that changes nothing is stored all the same, if the stored version differs."""
    body = msgspec.json.encode({"metadata": {"resourceVersion": seen[1]}})
    url, query = resource.path(*split_key(seen[0])), {"fieldManager": manager}
    with contextlib.suppress(NotFound, Conflict):  # Someone else's write has moved it too.
        server.send(Request("PATCH", url, query, body, MERGE_PATCH, repeatable=True))


def _trim(server: Server, before: Object, stored: str) -> None:
    name = before["metadata"]["name"]
    now = server.send(Request("GET", CRDS.path("", name)))["metadata"]
    if any(now[field] != before["metadata"][field] for field in ("uid", "generation")):
        raise SetupError(f"The CRD {name} was changed meanwhile. Run the same command again.")
    changes = {"metadata": {"resourceVersion": now["resourceVersion"]}}
    body = msgspec.json.encode(changes | {"status": {"storedVersions": [stored]}})
    server.send(Request("PATCH", CRDS.path("", name, "status"), {}, body, MERGE_PATCH))
