"""`checksum`. Pod templates store its result, so a change in it would restart every Pod."""

import json
from hashlib import blake2b

from reconciler.kube.wire_forms import for_writing
from reconciler.objects.values import Object
from reconciler.typed.conversion import AnyObject, to_manifest


def checksum(*objects: AnyObject | None) -> str:
    """A digest of what these ConfigMaps and Secrets hold. None stands for one that is absent."""
    if not objects:
        raise ValueError("checksum needs at least one ConfigMap or Secret.")
    contents = [None if obj is None else _content(for_writing(to_manifest(obj))) for obj in objects]
    return blake2b(json.dumps(contents, sort_keys=True).encode(), digest_size=8).hexdigest()


def _content(manifest: Object) -> list[object]:
    kind, uid = manifest["kind"], manifest["metadata"].get("uid")
    if manifest["apiVersion"] != "v1" or kind not in ("ConfigMap", "Secret"):
        raise ValueError(f"checksum takes ConfigMaps and Secrets, and not a {kind}.")
    if kind == "ConfigMap":
        return [manifest.get("data") or {}, manifest.get("binaryData") or {}]
    if not uid:
        raise ValueError(
            "checksum needs a Secret as it is stored. Pass what ctx.ensure, ctx.apply or ctx.get "
            "returned."
        )
    # Many more people can read a Pod than its Secret. Without the UID, they could try passwords.
    return [uid, manifest.get("data") or {}]
