"""An owner's record of where it has children that no owner reference can reach.

It is a stored format: JSON that maps each controller's name to its places.
"""

from typing import NamedTuple

import msgspec

from reconciler.objects.entry import Entry
from reconciler.objects.marks import REMOTE_CHILDREN

HOME = "@home"  # No Secret can have this name, and so no member.


class ChildPlace(NamedTuple):
    cluster: str  # A member or `HOME`. It is empty for the owner's own.
    resource: str
    namespace: str

    @property
    def member(self) -> str:
        """Empty unless it lies in a member other than the owner's."""
        return "" if self.cluster == HOME else self.cluster

    def cluster_from(self, owners: str) -> str:
        """Its cluster as a session names it, given that of the owner."""
        return self.member if self.cluster else owners


Record = dict[str, list[ChildPlace]]


def record_of(owner: Entry, operator: str) -> Record:
    name = operator + REMOTE_CHILDREN
    try:
        return msgspec.json.decode(owner.annotations().get(name, "{}"), type=Record)
    except ValueError:
        raise ValueError(
            f"The annotation {name} of {owner.key} has been spoilt. Remove it, and delete by hand "
            "any child that the next run does not apply."
        ) from None


def as_annotation(record: Record) -> str | None:
    kept = {controller: sorted(places) for controller, places in record.items() if places}
    return msgspec.json.encode(kept, order="sorted").decode() if kept else None
