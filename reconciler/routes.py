"""Routes: how a watched object names the keys that it wakes.

A worker declares a route, it travels to the dispatcher as data, and the core asks it for keys.

To add a kind of route, write its struct here and add it to `Route`. Set `can_move` if its keys
depend on what an update can change. If users choose it with `Watch(to=...)`, also give it a
`Destination` here, name that in `DESTINATIONS`, and export it from `reconciler/__init__.py`.
"""

from collections.abc import Collection
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Protocol

import msgspec

from reconciler.objects.entry import Entry
from reconciler.objects.paths import path
from reconciler.objects.resource import ResourceType, object_key, split_key
from reconciler.objects.selectors import check_label_name
from reconciler.objects.values import check_text


class KeySet(NamedTuple):
    """One of the cache's collections of object keys. It is no copy, so its `id` identifies it."""

    prefix: str  # That of their cluster, which makes them keys of a queue.
    keys: Collection[str]

    def among(self, queued: Collection[str]) -> set[str]:
        """Those of these keys of a queue that are in the set."""
        prefix, keys = self
        if len(keys) < len(queued):
            return {prefix + key for key in keys if prefix + key in queued}
        return {key for key in queued if key.startswith(prefix) and key[len(prefix) :] in keys}


class Primary(Protocol):
    """The objects that are the controller's keys, which a route wakes. An aggregate has none."""

    resource: ResourceType | None

    def find(self, path: str, value: str, namespace: str) -> list[str]:
        """The keys of the objects that have this value at an `indexed_path`."""

    def referring(self, path: str, name: str, namespace: str) -> list[KeySet]:
        """The keys of the objects that have this name at this path."""

    def selecting(self, path: str, watched: Entry, namespace: str) -> list[KeySet]:
        """The keys of the objects whose selector at this path matches that object."""


class _Route(msgspec.Struct, frozen=True, tag=True):
    verb: ClassVar[str] = "watches"  # For the log.
    is_primary: ClassVar[bool] = False  # The watched objects are the controller's own.
    can_move: ClassVar[bool] = False  # An update may take the object from one key to another.

    def keys(self, entry: Entry, primary: Primary | None) -> list[str]:
        return []

    def has_moved(self, old: Entry, new: Entry, primary: Primary | None) -> bool:
        """For the keys that gain or lose the object, this update creates or deletes it."""
        return self.can_move and self.keys(old, primary) != self.keys(new, primary)

    @property
    def indexed_path(self) -> str | None:
        """A path in the controller's own objects that `keys` searches, and so needs an index."""
        return None

    def problem(self, primary: ResourceType, watched: ResourceType) -> str | None:
        """Why it cannot work between these kinds, which only the cluster knows."""
        return None


class ToItself(_Route, frozen=True):
    verb = "handles"
    is_primary = True

    def keys(self, entry: Entry, primary: Primary | None) -> list[str]:
        return [entry.key]


class ToFinalize(_Route, frozen=True):
    """Own objects that left the selectors, but may still carry our finalizer."""

    is_primary = True
    finalizer: str

    def keys(self, entry: Entry, primary: Primary | None) -> list[str]:
        return [entry.key] if entry.deleting else []


class ToNothing(_Route, frozen=True):
    """`reads=`, which only fills the cache."""

    verb = "reads"


class ToFunction(_Route, frozen=True):
    """Only a worker can call the function, so a `MappingController` finds these keys."""

    number: int  # Among the controller's functions.
    name: str


class ToKey(_Route, frozen=True):
    key: str

    def keys(self, entry: Entry, primary: Primary | None) -> list[str]:
        return [self.key]

    def problem(self, primary: ResourceType, watched: ResourceType) -> str | None:
        if not primary.namespaced or "/" in self.key:
            return None
        return f"to={self.key!r} is not the key of a {primary.kind}. Write it as namespace/name."


class _ToNamed(_Route, frozen=True):
    """The watched object holds the name of one of ours, in its own namespace."""

    can_move = True

    def name_in(self, entry: Entry, primary: ResourceType | None) -> str | None:
        raise NotImplementedError

    def keys(self, entry: Entry, primary: Primary | None) -> list[str]:
        resource = primary.resource if primary else None
        namespace = "" if resource and not resource.namespaced else split_key(entry.key)[0]
        return [object_key(namespace, name)] if (name := self.name_in(entry, resource)) else []

    def problem(self, primary: ResourceType, watched: ResourceType) -> str | None:
        if watched.namespaced or not primary.namespaced:
            return None
        return (
            f"{watched.name} are cluster-scoped, so they cannot say which namespace's "
            f"{primary.kind} they belong to. Watch them with a to= function."
        )


class ToOwner(_ToNamed, frozen=True):
    verb = "owns"

    def keys(self, entry: Entry, primary: Primary | None) -> list[str]:
        resource = primary.resource if primary else None
        if not (resource and (owner := entry.controller())):
            return []
        group = owner.get("apiVersion", "").rpartition("/")[0]
        if (group, owner.get("kind")) != (resource.group, resource.kind) or not owner.get("name"):
            return []
        namespace = owner.get("namespace", split_key(entry.key)[0]) if resource.namespaced else ""
        return (
            [object_key(namespace, owner["name"])] if namespace or not resource.namespaced else []
        )


class ToLabelled(_ToNamed, frozen=True):
    label: str
    is_pinned: bool = False

    @property
    def indexed_path(self) -> str | None:
        return "metadata.name" if self.is_pinned else None

    def name_in(self, entry: Entry, primary: ResourceType | None) -> str | None:
        return entry.labels().get(self.label)

    def keys(self, entry: Entry, primary: Primary | None) -> list[str]:
        if not (primary and self.is_pinned):
            return super().keys(entry, primary)
        name = self.name_in(entry, None)
        return sorted(primary.find("metadata.name", name, "")) if name else []


class ToSearched(_Route, frozen=True):
    """The keys are found by a path in the primary objects, and there may be any number."""

    path: str = ""
    # A watch of one namespace is for what all the others share, such as the operator's settings.
    is_pinned: bool = False

    @property
    def indexed_path(self) -> str:
        return self.path

    def key_sets(self, entry: Entry, primary: Primary) -> list[KeySet]:
        raise NotImplementedError

    def former_key_sets(self, old: Entry, new: Entry, primary: Primary) -> list[KeySet]:
        """Those that an update may have taken the object away from."""
        return []

    def _namespace_of(self, entry: Entry) -> str:
        """Empty if the watched object concerns all of them."""
        return "" if self.is_pinned else split_key(entry.key)[0]


class ToReferrers(ToSearched, frozen=True):
    def key_sets(self, entry: Entry, primary: Primary) -> list[KeySet]:
        return primary.referring(self.path, split_key(entry.key)[1], self._namespace_of(entry))


class ToSelecting(ToSearched, frozen=True):
    """The keys whose label selector at this path matches. Without a path, all of them."""

    def key_sets(self, entry: Entry, primary: Primary) -> list[KeySet]:
        return primary.selecting(self.path, entry, self._namespace_of(entry))

    def former_key_sets(self, old: Entry, new: Entry, primary: Primary) -> list[KeySet]:
        return self.key_sets(old, primary) if self.path and old.labels() != new.labels() else []

    def has_moved(self, old: Entry, new: Entry, primary: Primary | None) -> bool:
        if not (primary and self.path) or old.labels() == new.labels():
            return False
        before, after = ({id(it.keys) for it in self.key_sets(one, primary)} for one in (old, new))
        return before != after


Route = (
    ToItself
    | ToFinalize
    | ToNothing
    | ToFunction
    | ToKey
    | ToOwner
    | ToLabelled
    | ToReferrers
    | ToSelecting
)


# What users write for `to=`. These classes are public, so they show nothing of their routes.

DESTINATIONS = "a key, FromLabel(...), ReferencedBy(...), SelectedBy(...), All() or a function"


class Destination:
    def _route(self) -> Route:
        raise NotImplementedError


@dataclass(frozen=True)
class FromLabel(Destination):
    """Wake the object that this label of the watched object names, in the same namespace."""

    label: str

    def __post_init__(self) -> None:
        check_label_name(self._route().label)

    def _route(self) -> ToLabelled:
        return ToLabelled(check_text("The label of FromLabel", self.label))


@dataclass(frozen=True)
class ReferencedBy(Destination):
    """Wake the objects whose value at this path names the watched one, in the same namespace."""

    path: str

    def __post_init__(self) -> None:
        path(self._route().path)

    def _route(self) -> ToReferrers:
        return ToReferrers(check_text("The path of ReferencedBy", self.path))


@dataclass(frozen=True)
class SelectedBy(Destination):
    """Wake the objects whose label selector at this path matches the watched one."""

    path: str

    def __post_init__(self) -> None:
        if None in path(self._route().path).steps:
            raise ValueError(f"SelectedBy takes the path of one selector, and {self.path} has [].")

    def _route(self) -> ToSelecting:
        return ToSelecting(check_text("The path of SelectedBy", self.path))


@dataclass(frozen=True)
class All(Destination):
    """Wake every key: those in the watched object's namespace, unless the watch is pinned to it."""

    def _route(self) -> ToSelecting:
        return ToSelecting()
