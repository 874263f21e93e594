"""What a key that has never run will probably read: the same as another key, with its own name.

A wrong guess costs only an answer that is not used, since a run takes none but the one that it asks
for.
"""

from typing import NamedTuple

from msgspec.structs import replace

from reconciler.objects.resource import object_key, split_key
from reconciler.wire import Get, Read


class Example(NamedTuple):
    key: str
    reads: tuple[Read, ...]

    def reads_of(self, key: str, uid: str) -> tuple[Read, ...]:
        (their_namespace, their_name), (namespace, name) = split_key(self.key), split_key(key)
        guesses: list[Read] = []
        for read in self.reads:
            if isinstance(read, Get):
                place, named = split_key(read.key)
                place = namespace if place == their_namespace else place
                guesses.append(
                    Get(read.resource, object_key(place, _renamed(named, their_name, name)))
                )
            # Any other list could be long, and would hardly be the same.
            elif read.owner and not read.labels:
                within = (
                    (namespace or None) if read.namespace == their_namespace else read.namespace
                )
                guesses.append(replace(read, namespace=within, owner=uid))
        return tuple(dict.fromkeys(guesses))


def _renamed(text: str, old: str, new: str) -> str:
    """Children are mostly named after their owner, with a word before or after that."""
    return f"-{text}-".replace(f"-{old}-", f"-{new}-", 1)[1:-1]
