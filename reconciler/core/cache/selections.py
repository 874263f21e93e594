"""Finding the objects whose label selector matches some labels, without trying each selector.

The selectors form a tree. Each step down is a label that must be there, so a search visits only the
branches that fit. What a selector forbids is checked at the end, once for all that say the same.
"""

from collections.abc import Iterable, Iterator, Mapping, Set
from dataclasses import dataclass, field
from itertools import product

from reconciler.core.cache.indexes import Index, IndexName
from reconciler.objects.entry import Entry
from reconciler.objects.resource import split_key
from reconciler.objects.selectors import Requirement, requirements_of

MAX_BRANCHES = 64  # For one selector. Each value of an `In` makes a branch of its own.
MAX_STEPS = 16

Edge = tuple[str, str | None]  # A label, and its value unless any will do.
Leftovers = frozenset[Requirement]


@dataclass(slots=True)
class _Node:
    branches: dict[Edge, "_Node"] = field(default_factory=dict)
    ends: dict[Leftovers, set[str]] = field(default_factory=dict)


class SelectorIndex(Index):
    def __init__(self, name: IndexName, keys: Iterable[str]) -> None:
        super().__init__(name, keys)
        self.root = _Node()  # Its branches are the namespaces.
        self.spoilt: tuple[str, str] | None = None  # The latest key with a bad selector, and why.

    def selecting(self, namespace: str, labels: Mapping[str, str]) -> list[Set[str]]:
        """The index's own sets of keys. A key is in at most one of them."""
        edges = [(label, value) for label in labels for value in (labels[label], None)]
        start = self.root.branches.get((namespace, None))
        nodes, found = [start] if start else [], list[Set[str]]()
        while nodes:
            node = nodes.pop()
            for leftovers, keys in node.ends.items():
                if all(one.holds(labels) for one in leftovers):
                    found.append(keys)
            if node.branches:
                nodes += filter(None, map(node.branches.get, edges))
        return found

    def update(self, key: str, old: Entry | None, new: Entry | None) -> None:
        before, after = self._selector_of(old), self._selector_of(new, note=True)
        place: Edge = (split_key(key)[0] if self._by_namespace else "", None)
        if before is not None and before != after:
            for edges, leftovers in _ways_to(before):
                _remove(self.root, (place, *edges), leftovers, key)
        for edges, leftovers in _ways_to(after) if after is not None else ():
            node = self.root
            for edge in (place, *edges):
                node = node.branches.get(edge) or node.branches.setdefault(edge, _Node())
            node.ends.setdefault(leftovers, set()).add(key)

    def _selector_of(self, entry: Entry | None, *, note: bool = False) -> Leftovers | None:
        """None selects nothing."""
        if entry is None or self._path is None:
            return frozenset() if entry else None
        try:
            values = entry.values(self._path)
            return requirements_of(values[0]) if values else None
        except ValueError as error:
            self.spoilt = (entry.key, str(error)) if note else self.spoilt
            return None


def _ways_to(selector: frozenset[Requirement]) -> Iterator[tuple[tuple[Edge, ...], Leftovers]]:
    steps: list[list[Edge]] = []
    leftovers, branches = set(), 1
    for one in sorted(selector, key=lambda one: (one.label, one.operator, sorted(one.values))):
        values = [None] if one.operator == "exists" else list(one.values)
        fits = branches * len(values) <= MAX_BRANCHES and len(steps) < MAX_STEPS
        if one.operator in ("in", "exists") and fits:
            steps.append([(one.label, value) for value in values])
            branches *= len(values)
        else:
            leftovers.add(one)
    return ((edges, frozenset(leftovers)) for edges in product(*steps))


def _remove(node: _Node, edges: tuple[Edge, ...], leftovers: Leftovers, key: str) -> None:
    if edges:
        if branch := node.branches.get(edges[0]):
            _remove(branch, edges[1:], leftovers, key)
            if not (branch.branches or branch.ends):
                del node.branches[edges[0]]
    elif keys := node.ends.get(leftovers):
        keys.discard(key)
        if not keys:
            del node.ends[leftovers]
