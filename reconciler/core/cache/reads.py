"""Answers to `get` and `list`: from the cache where it knows in full, else "read it live"."""

from collections.abc import Callable, Collection, Iterator
from operator import attrgetter
from typing import NamedTuple

from reconciler.core.cache.cache import Cache
from reconciler.core.cache.overlay import KeyView
from reconciler.core.cache.store import Store
from reconciler.core.jobs import STEP, Job, steps
from reconciler.objects.entry import Entry
from reconciler.objects.paths import canonical, label_path
from reconciler.objects.query import matches
from reconciler.objects.resource import ResourceType, split_key
from reconciler.objects.selectors import parse_labels
from reconciler.wire import Answer, Get, List

MAX_CHUNK_BYTES = 2**20


class Reader(NamedTuple):
    view: KeyView
    is_woken_by: Callable[[Store], bool]
    # The stores of the controller's `owns` that hold a kind's objects in one namespace.
    owned_stores: Callable[[ResourceType, str], list[Store]]


def get(cache: Cache, reader: Reader, question: Get) -> Answer:
    view = reader.view
    resource, key = question.resource, question.key
    namespace = split_key(key)[0]
    newest: Entry | None = None
    absent_at: float | None = None
    for store in _usable_stores(cache, reader, resource, namespace):
        if not store.synced:
            continue  # Until its list is merged, it may hold what it held before it was cleared.
        entry = view.lookup(store, key)
        if entry is not None:
            newest = entry if newest is None or entry.version > newest.version else newest
        elif not store.scope.filtered:
            absent_at = store.position if absent_at is None else max(absent_at, store.position)
    if newest is not None and (absent_at is None or absent_at < newest.version):
        return Answer(entries=[newest])
    if absent_at is not None:
        return Answer()
    return _live(cache, view, resource, [namespace])


def list_(cache: Cache, reader: Reader, question: List, namespaces: Collection[str]) -> Job[Answer]:
    view = reader.view
    entries: list[Entry] = []
    live: list[str] = []
    for namespace in namespaces:
        stores = [] if question.live else _stores_for(cache, reader, question, namespace)
        found = yield from _search_all(stores, view, question, namespace)
        if found is None:
            live.append(namespace)
        else:
            entries += found
    answer = _live(cache, view, question.resource, live)
    answer.entries = sorted(entries, key=attrgetter("key"))
    return answer


def in_chunks(answer: Answer) -> Iterator[Answer]:
    """A long answer as several messages, so that encoding one holds up nothing."""
    entries, start, size = answer.entries, 0, 0
    for end, entry in enumerate(entries, 1):
        size += entry.size
        if size > MAX_CHUNK_BYTES or end - start > 4 * STEP:
            yield Answer(answer.id, entries[start:end], more=True)
            start, size = end, 0
    answer.entries = entries[start:]
    yield answer


def _live(cache: Cache, view: KeyView, resource: ResourceType, namespaces: list[str]) -> Answer:
    watched = any(cache.covering(resource, namespace) for namespace in namespaces)
    return Answer(live=namespaces, needs_list=watched and view.needs_list(resource))


def _usable_stores(
    cache: Cache, reader: Reader, resource: ResourceType, namespace: str
) -> list[Store]:
    min_version = reader.view.min_version(resource)
    # A run must see the change that woke it, even if that came through another watch.
    others = cache.covering(resource, namespace) if namespace else cache.stores_of(resource)
    return [
        store
        for store in cache.covering(resource, namespace)
        if (store.synced or store.settling)
        and store.follows
        and not store.scope.metadata_only
        and store.scope.resource.version == resource.version
        and store.position >= min_version
        and not any(store.trails(other) and reader.is_woken_by(other) for other in others)
    ]


def _stores_for(cache: Cache, reader: Reader, question: List, namespace: str) -> list[Store]:
    """The stores that together hold the whole answer. None of them, if it must be read live."""
    wanted = parse_labels(question.labels)
    usable = _usable_stores(cache, reader, question.resource, namespace)
    usable = [store for store in usable if not store.scope.fields]
    for store in usable:
        if parse_labels(store.scope.labels) <= wanted:
            return [store]
    # `owns` with labels declares that every child has them.
    owned = reader.owned_stores(question.resource, namespace) if question.owner else []
    return owned if all(store in usable for store in owned) else []


def _search_all(
    stores: list[Store], view: KeyView, question: List, namespace: str
) -> Job[list[Entry] | None]:
    if len(stores) == 1:
        return (yield from _search(stores[0], view, question, namespace))
    newest: dict[str, Entry] = {}
    for store in stores:
        found = yield from _search(store, view, question, namespace)
        if found is None:
            return None
        for entry in found:
            if entry.key not in newest or entry.version > newest[entry.key].version:
                newest[entry.key] = entry
    return list(newest.values()) if stores else None


def _search(store: Store, view: KeyView, question: List, namespace: str) -> Job[list[Entry] | None]:
    clears = store.clears
    within = namespace if namespace != store.scope.namespace else ""
    criterion = _indexable(question)
    if criterion:
        index = yield from store.index(criterion[0], by_namespace=bool(within))
    elif within:
        index = yield from store.index("metadata.namespace", by_namespace=False)
    while store.settling and store.follows:
        yield
    if store.clears != clears or not (store.synced and store.follows):
        return None

    # No yield from here until the snapshot is taken.
    written = view.written.get(question.resource.name, {})
    if criterion or within:
        keys = index.find(within, criterion[1]) if criterion else index.find("", canonical(within))
        cached = [store.entries[key] for key in keys if key in store.entries and key not in written]
    elif written:
        cached = [entry for key, entry in store.entries.items() if key not in written]
    else:
        cached = list(store.entries.values())
    ours = (view.lookup(store, key) for key in written if namespace in ("", split_key(key)[0]))
    labels, where, owner = question.labels, question.where, question.owner
    found = [entry for entry in ours if entry and matches(entry, labels, where, owner)]

    if parse_labels(labels) == parse_labels(store.scope.labels):
        labels = ""
    unchecked = [other for other in where if other != criterion]
    if not (labels or unchecked or owner):
        return found + cached
    for step in steps(cached):
        found += [entry for entry in step if matches(entry, labels, unchecked, owner)]
        if len(step) == STEP:
            yield
    return found


def _indexable(question: List) -> tuple[str, bytes] | None:
    if question.owner:
        return "metadata.ownerReferences[].uid", canonical(question.owner)
    if question.where:
        return question.where[0]
    for label, operator, values in sorted(parse_labels(question.labels)):
        if operator == "in" and len(values) == 1:
            return label_path(label), canonical(min(values))
    return None
