"""Answers to `get` and `list`: from the cache where it knows in full, else "read it live"."""

import heapq
from collections.abc import Callable, Collection, Iterator, Sequence
from operator import attrgetter
from typing import NamedTuple

from reconciler.core.cache.cache import Cache
from reconciler.core.cache.indexes import EVERY_LABEL, IndexName, label_term
from reconciler.core.cache.overlay import KeyView
from reconciler.core.cache.store import Store
from reconciler.core.pacing.jobs import Job, Pace
from reconciler.objects.entry import Entry
from reconciler.objects.paths import canonical, label_path
from reconciler.objects.query import matches
from reconciler.objects.resource import ResourceType, split_key
from reconciler.objects.selectors import parse_labels
from reconciler.wire import Answer, Get, List

MAX_CHUNK_BYTES = 2**20
MAX_CHUNK_ENTRIES = 2000
SORTED_AT_ONCE = 4000

_key_of = attrgetter("key")


class Reader(NamedTuple):
    view: KeyView
    is_woken_by: Callable[[Store], bool]
    # The stores of the controller's `owns` that hold a kind's objects in one namespace.
    owned_stores: Callable[[ResourceType, str], list[Store]]


class _Lookup(NamedTuple):
    """The objects that have one of these terms in this index. The rest cannot match."""

    name: IndexName
    terms: list[bytes]
    is_whole_selector: bool = False  # What it finds has all the labels that were asked for.


def get(cache: Cache, reader: Reader, question: Get) -> Answer:
    view = reader.view
    resource, key = question.resource, question.key
    namespace = split_key(key)[0]
    newest: Entry | None = None
    absent_at: float | None = None
    for store in _usable_stores(cache, reader, resource, namespace):
        if not store.synced:
            continue
        entry = view.lookup(store, key)
        if entry is not None:
            newest = entry if newest is None or entry.version > newest.version else newest
        elif not store.scope.filtered or store.scope.is_all_named(split_key(key)[1]):
            absent_at = store.position if absent_at is None else max(absent_at, store.position)
    if newest is not None and (absent_at is None or absent_at < newest.version):
        return Answer(entries=[newest])
    if absent_at is not None:
        return Answer()
    return _live(cache, view, resource, [namespace])


def list_(
    cache: Cache, reader: Reader, question: List, namespaces: Collection[str], pace: Pace
) -> Job[Answer]:
    view = reader.view
    entries: list[Entry] = []
    live: list[str] = []
    for namespace in namespaces:
        if pace.is_due(2):
            yield
        stores = [] if question.live else _stores_for(cache, reader, question, namespace)
        found = yield from _search_all(stores, view, question, namespace, pace)
        if found is None:
            live.append(namespace)
        else:
            entries += found
    answer = _live(cache, view, question.resource, live)
    answer.entries = yield from _sorted(entries, pace)
    return answer


def in_chunks(answer: Answer) -> Iterator[Answer]:
    """A long answer as several messages, so that encoding one holds up nothing."""
    entries, start, size = answer.entries, 0, 0
    for end, entry in enumerate(entries, 1):
        size += entry.size
        if size > MAX_CHUNK_BYTES or end - start > MAX_CHUNK_ENTRIES:
            yield Answer(answer.id, entries[start:end], more=True)
            start, size = end, 0
    answer.entries = entries[start:]
    yield answer


def _sorted(entries: list[Entry], pace: Pace) -> Job[list[Entry]]:
    if len(entries) <= SORTED_AT_ONCE:
        return sorted(entries, key=_key_of)
    parts, merged = [], []
    for start in range(0, len(entries), SORTED_AT_ONCE):
        parts.append(sorted(entries[start : start + SORTED_AT_ONCE], key=_key_of))
        yield
    for entry in heapq.merge(*parts, key=_key_of):
        merged.append(entry)
        if pace.is_due(0.1):
            yield
    return merged


def _live(cache: Cache, view: KeyView, resource: ResourceType, namespaces: list[str]) -> Answer:
    watched = any(cache.stores_in(resource, namespace) for namespace in namespaces)
    return Answer(live=namespaces, needs_list=watched and view.needs_list(resource))


def _usable_stores(
    cache: Cache, reader: Reader, resource: ResourceType, namespace: str
) -> list[Store]:
    # A run must see the change that woke it, even if that came through another watch.
    stores = cache.stores_in(resource, namespace)
    others = stores if namespace else cache.stores_of(resource)
    return [
        store
        for store in stores
        if (store.synced or store.settling)
        and store.follows
        and not store.scope.metadata_only
        and store.scope.resource.version == resource.version
        and not reader.view.is_ahead_of(store)
        and (
            len(others) == 1
            or not any(store.trails(one) and reader.is_woken_by(one) for one in others)
        )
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
    stores: list[Store], view: KeyView, question: List, namespace: str, pace: Pace
) -> Job[list[Entry] | None]:
    if len(stores) == 1:
        return (yield from _search(stores[0], view, question, namespace, pace))
    newest: dict[str, Entry] = {}
    for store in stores:
        found = yield from _search(store, view, question, namespace, pace)
        if found is None:
            return None
        for entry in found:
            if entry.key not in newest or entry.version > newest[entry.key].version:
                newest[entry.key] = entry
            if pace.is_due(0.1):
                yield
    return list(newest.values()) if stores else None


def _search(
    store: Store, view: KeyView, question: List, namespace: str, pace: Pace
) -> Job[list[Entry] | None]:
    clears = store.clears
    within = namespace if namespace != store.scope.namespace else ""
    lookup = _lookup_for(store, question, within)
    if lookup:
        yield from store.whole_index(lookup.name, pace)
    while store.settling and store.follows:
        yield
        if lookup:  # Again, since an index that nobody uses may be dropped.
            yield from store.whole_index(lookup.name, pace)
    if store.clears != clears or not (store.synced and store.follows):
        return None

    # No yield from here until the snapshot is taken.
    written = view.written.get(question.resource.id, {})
    if lookup:
        index, place = store.index(lookup.name), within if lookup.name.by_namespace else ""
        keys = (key for term in lookup.terms for key in index.find(place, term))
        cached = [store.entries[key] for key in keys if key in store.entries and key not in written]
    elif written:
        cached = [entry for key, entry in store.entries.items() if key not in written]
    else:
        cached = list(store.entries.values())
    ours = [view.lookup(store, key) for key in written if namespace in ("", split_key(key)[0])]

    labels, where, owner = question.labels, question.where, question.owner
    found = yield from _matching(list(filter(None, ours)), labels, where, owner, pace)
    is_selected = parse_labels(labels) == parse_labels(store.scope.labels)
    if is_selected or (lookup and lookup.is_whole_selector):
        labels = ""
    if lookup:
        found_by = lookup.name.path, lookup.terms
        where = tuple(one for one in where if (one[0], [one[1]]) != found_by)
    if labels or where or owner:
        cached = yield from _matching(cached, labels, where, owner, pace)
    elif pace.is_due(len(cached) / 50):
        yield
    return found + cached


def in_store(store: Store, question: List, namespace: str, pace: Pace) -> Job[list[Entry]]:
    """What matches in this store as it is, however far behind that may be."""
    within = namespace if namespace != store.scope.namespace else ""
    if lookup := _lookup_for(store, question, within):
        index = yield from store.whole_index(lookup.name, pace)
        place = within if lookup.name.by_namespace else ""
        keys = (key for term in lookup.terms for key in index.find(place, term))
        entries = [store.entries[key] for key in keys if key in store.entries]
    else:
        entries = list(store.entries.values())
    return (yield from _matching(entries, question.labels, question.where, "", pace))


def _matching(
    entries: list[Entry], labels: str, where: Sequence[tuple[str, bytes]], owner: str, pace: Pace
) -> Job[list[Entry]]:
    found = []
    for entry in entries:
        if matches(entry, labels, where, owner):
            found.append(entry)
        if pace.is_due_after(entry):
            yield
    return found


def _lookup_for(store: Store, question: List, within: str) -> _Lookup | None:
    """Handlers can name any number of paths, so only their indexes need room."""
    by_namespace = bool(within)
    if question.owner and not question.labels:  # Remote children are found by their label.
        name = IndexName("metadata.ownerReferences[].uid", by_namespace)
        return _Lookup(name, [canonical(question.owner)])
    for text, term in question.where:
        if store.has_room_for(name := IndexName(text, by_namespace)):
            return _Lookup(name, [term])
    wanted = parse_labels(question.labels)
    if choices := [one for one in wanted if one.operator == "in"]:
        label, _, values = min(choices, key=lambda one: (len(one.values), one.label))
        if store.has_room_for(name := IndexName(label_path(label), by_namespace)):
            return _Lookup(name, [canonical(value) for value in values], len(wanted) == 1)
        name = IndexName(EVERY_LABEL, by_namespace)  # Larger, but one serves all the others.
        return _Lookup(name, [label_term(label, value) for value in values], len(wanted) == 1)
    return _Lookup(IndexName("metadata.namespace", False), [canonical(within)]) if within else None
