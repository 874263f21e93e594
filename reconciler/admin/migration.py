"""`reconciler migrate`: storing every object in its CRD's stored version, so others can go."""

import time
from functools import partial

import msgspec

from reconciler.admin.cluster import Server
from reconciler.admin.managers import managers_patch
from reconciler.admin.progress import for_each, say
from reconciler.errors import NotFound, SetupError
from reconciler.kube.http import Request
from reconciler.kube.patches import MERGE_PATCH
from reconciler.objects.marks import KEPT
from reconciler.objects.resource import object_key, split_key
from reconciler.objects.values import Object
from reconciler.registration.names import CRDS
from reconciler.text import count
from reconciler.typed.versions.crd_versions import Versions, version_of

SETTLE_SECONDS = 2  # A server that has not heard of the CRD's change still stores the old version.


def migrate(server: Server, versions: Versions, manager: str, *, dry_run: bool) -> bool:
    """False if objects were left. Raises SetupError or ApiError if it cannot begin."""
    name, stored = versions.name, versions.stored
    crd = _checked_crd(server, versions)
    old = [one for one in crd["status"]["storedVersions"] if one != stored]
    time.sleep(SETTLE_SECONDS if old and not dry_run else 0)
    # Through an old version, an object that is moved already would make the way there and back.
    resource = versions.classes[stored].resource
    keys, with_kept, dropped = [], 0, set(old)
    for obj in server.list(resource, "", whole=True):
        metadata = obj["metadata"]
        others = {version_of(entry) for entry in metadata.get("managedFields") or ()} - {stored}
        with_kept += f"{resource.group}/{KEPT}" in (metadata.get("annotations") or ())
        dropped |= others
        if old or others:
            keys.append(object_key(metadata.get("namespace", ""), metadata["name"]))
    if not (old or keys):
        say(f"All {name} are stored in {stored} already.")
        return True
    failed = for_each(name, keys, partial(_rewrite, server, versions, manager, dry_run))
    for key, error in sorted(failed, key=lambda failure: failure[0]):
        say(f"{name} {key} is left as it is: {error}")
    if with_kept:
        say(
            f"{count(with_kept, 'object')} had values that {stored} cannot hold. They stay in the "
            f"annotation {resource.group}/{KEPT}, which only the old version reads."
        )
    needed = " and ".join(sorted(dropped))
    if failed:
        say(f"{count(len(failed), 'object')} may still need {needed}.")
    elif dry_run:
        say(f"{len(keys):,} of the {name} would be moved to {stored}. Nothing was changed.")
    else:
        if old:
            _trim(server, crd, stored)
        say(f"All {name} are stored and managed in {stored}. You can drop {needed}.")
    return not failed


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
    return crd


def _rewrite(server: Server, versions: Versions, manager: str, dry_run: bool, key: str) -> None:
    """A patch that changes nothing is stored all the same, if the stored version differs."""
    url = versions.classes[versions.stored].resource.path(*split_key(key))
    query = {"fieldManager": manager} | ({"dryRun": "All"} if dry_run else {})
    server.patch_metadata(url, query, partial(managers_patch, versions))


def _trim(server: Server, before: Object, stored: str) -> None:
    name = before["metadata"]["name"]
    now = server.send(Request("GET", CRDS.path("", name)))["metadata"]
    if any(now[field] != before["metadata"][field] for field in ("uid", "generation")):
        raise SetupError(f"The CRD {name} was changed meanwhile. Run the same command again.")
    changes = {"metadata": {"resourceVersion": now["resourceVersion"]}}
    body = msgspec.json.encode(changes | {"status": {"storedVersions": [stored]}})
    server.send(Request("PATCH", CRDS.path("", name, "status"), {}, body, MERGE_PATCH))
