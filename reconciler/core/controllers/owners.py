"""Which key a child belongs to, when the two may lie in different clusters."""

from reconciler.core.watching.sources import Source
from reconciler.objects.entry import Entry
from reconciler.objects.resource import cluster_prefix


def owner_keys(source: Source, primary: Source | None, child: Entry, prefix: str) -> list[str]:
    """`prefix` is that of the child's cluster."""
    keys = source.route.keys(child, primary)
    member = (child.controller() or {}).get("member", "")
    if not (primary and primary.spec.in_members):
        return [] if member else keys
    owners_prefix = cluster_prefix(member) or prefix
    return [owners_prefix + key for key in keys if owners_prefix]
