"""A worker's reads. They also travel the other way, beside the answers that are sent ahead."""

import msgspec

from reconciler.objects.resource import ResourceType


class _Read(msgspec.Struct, array_like=True, tag=True, gc=False, frozen=True):
    resource: ResourceType


class Get(_Read, frozen=True):
    key: str


class List(_Read, frozen=True):
    namespace: str | None = None  # None is every watched namespace.
    labels: str = ""
    where: tuple[tuple[str, bytes], ...] = ()  # Paths, each with a value in canonical JSON.
    owner: str = ""  # The UID of the controlling owner.
    live: bool = False


Read = Get | List
