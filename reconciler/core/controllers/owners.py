"""Which key a child belongs to, when the two may lie in different clusters."""

from reconciler.core.cache.store import Change
from reconciler.core.watching.sources import Source
from reconciler.objects.entry import Entry
from reconciler.objects.resource import cluster_prefix


def owners_woken_by(source: Source, primary: Source | None, change: Change) -> list[str]:
    states = filter(None, (change.entry, change.old))
    keys = (key for child in states for key in owner_keys(source, primary, child, change.prefix))
    return list(dict.fromkeys(keys))


def owner_keys(source: Source, primary: Source | None, child: Entry, prefix: str) -> list[str]:
    """`prefix` is that of the child's cluster."""
    keys = source.route.keys(child, primary)
    owner = child.controller() or {}
    member = owner.get("member", "")
    if not (primary and primary.spec.in_members):
        return [] if member else keys
    owners_prefix = cluster_prefix(member) or prefix
    if member and keys and not _is_in(primary, owners_prefix + keys[0], owner["uid"]):
        # The member's Secret may have been renamed since the child was made.
        prefixes = (cluster_prefix(one.cluster) for one in primary.resources.values())
        found = (one for one in prefixes if _is_in(primary, one + keys[0], owner["uid"]))
        owners_prefix = next(found, owners_prefix)
    return [owners_prefix + key for key in keys if owners_prefix]


def _is_in(objects: Source, key: str, uid: str) -> bool:
    entry = objects.entry(key)
    return entry is not None and entry.uid == uid
