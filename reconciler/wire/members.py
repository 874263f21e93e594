"""What the dispatcher tells of the member clusters."""

import msgspec

from reconciler.declared import ClusterSet


class MemberState(msgspec.Struct, frozen=True, array_like=True):
    """There is one for each Secret, whether or not it can be used."""

    name: str
    labels: dict[str, str]
    sets: tuple[ClusterSet, ...]
    problem: str  # Empty while it is reachable.
    is_hidden: bool = False  # From handlers: its Secret is refused, or is new and untried.


class Roll(msgspec.Struct, array_like=True):
    members: dict[str, MemberState]
    home: str  # The UID of the operator's own cluster.
    sets: list[ClusterSet]  # All that are declared.
