"""`ctx.list(track=True)`, and the wait for a missing object: waking a key when an answer changes.

A run reports the versions that it saw. They are compared with the store once, when the run has
ended and the store has listed, and from then on each change is judged as it comes. So no change
falls between the run's read and the start of the watch.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

from reconciler.core.cache import reads
from reconciler.core.cache.store import Change, Store
from reconciler.core.pacing.jobs import AT_ONCE, Job, Jobs, Pace
from reconciler.core.watching.demand import Demand
from reconciler.core.watching.tracking import Tracking, Wakeable, scope_of
from reconciler.objects.entry import Entry
from reconciler.objects.paths import path
from reconciler.objects.query import matches
from reconciler.objects.resource import ResourceType, split_key
from reconciler.objects.selectors import parse_labels
from reconciler.wire import Get, Read, TrackList

# Every object in a list has one of its clues: a key, a label, a value at a path, or nothing at all.
Clue = tuple[str, str, str | bytes]
_NO_CLUE: Clue = ("", "", "")


@dataclass(slots=True, eq=False)
class _List:
    """One question of one key, in one namespace or in all."""

    who: Tracking
    store: Store
    question: Read
    namespace: str
    versions: dict[str, int]  # Once it is compared, only those that the store has yet to reach.
    as_of: int
    is_compared: bool = False
    changed_during_run: bool = False
    woke_at: float | None = None  # The store's last change when a comparison last woke the key.

    def has(self, entry: Entry) -> bool:
        question = self.question
        return isinstance(question, Get) or matches(entry, question.labels, question.where, "")

    def is_news(self, entry: Entry) -> bool:
        return not 0 < entry.version <= max(self.as_of, self.versions.get(entry.key, 0))

    def clues(self) -> list[Clue]:
        question = self.question
        if isinstance(question, Get):
            return [("key", "", question.key)]
        if question.where:
            return [("path", *question.where[0])]
        choices = sorted(
            (one for one in parse_labels(question.labels) if one.operator == "in"),
            key=lambda one: one.label,
        )
        return [("label", one.label, it) for one in choices[:1] for it in one.values] or [_NO_CLUE]


@dataclass(slots=True)
class _Index:
    """The lists of one store, so that a change looks only at those that it could concern."""

    lists: dict[tuple[str, Clue], set[_List]] = field(default_factory=dict)
    paths: Counter[str] = field(default_factory=Counter)

    def near(self, entry: Entry) -> Iterator[_List]:
        clues = [_NO_CLUE, ("key", "", entry.key)]
        clues += [("label", *pair) for pair in entry.labels().items()]
        clues += [("path", text, term) for text in self.paths for term in entry.terms(path(text))]
        for namespace in {"", split_key(entry.key)[0]}:
            for clue in clues:
                yield from self.lists.get((namespace, clue), ())


class TrackedLists:
    """Each list is in both tables, and a store is watched for as long as it has one."""

    def __init__(
        self,
        demand: Demand,
        jobs: Jobs,
        namespaces_of: Callable[[ResourceType, str | None], Sequence[str]],
    ) -> None:
        self.by_key: dict[Tracking, dict[tuple[Read, str], _List]] = {}
        self._by_store: dict[Store, _Index] = {}
        self._demand = demand
        self._jobs = jobs
        self._namespaces_of = namespaces_of

    def finished(
        self, who: Tracking, reports: Iterable[TrackList], *, succeeded: bool, everywhere: bool
    ) -> None:
        """A success replaces the key's lists, and a failure adds to them."""
        earlier = self.by_key.pop(who, {})
        current = {} if succeeded else dict(earlier)
        has_any = bool(current)
        # Of a question that was asked twice, the handler may have acted on the first answer.
        for report in {one.question: one for one in reversed(list(reports))}.values():
            question, has_any = report.question, True
            asked = split_key(question.key)[0] if isinstance(question, Get) else question.namespace
            for namespace in self._namespaces_of(question.resource, asked):
                one = current[question, namespace] = self._add(who, report, namespace, everywhere)
                one.woke_at = earlier.get((question, namespace), one).woke_at
        if has_any:  # Even with no namespace to watch, since one may come.
            self.by_key[who] = current
            self._jobs.coalesce((self, who), partial(self._compare_lists_of, who), begin=True)
        for place, one in earlier.items():
            if current.get(place) is not one:
                self._remove(one)
            elif one.changed_during_run:
                self._wake(one, "")

    def forget(self, controller: Wakeable, key: str) -> None:
        for one in self.by_key.pop((controller, key), {}).values():
            self._remove(one)

    def namespaces_changed(self) -> None:
        if self.by_key:
            self._jobs.coalesce(self, self._wake_for_namespaces)

    def changed(self, store: Store, change: Change) -> None:
        index, states = self._by_store[store], filter(None, (change.entry, change.old))
        near = {one for entry in states for one in index.near(entry)}
        judging = self._judge(near, change)
        if len(near) > AT_ONCE:
            self._jobs.add(judging)
        else:
            for _ in judging:
                pass

    def listed(self, store: Store) -> None:
        self._jobs.coalesce((self, store), partial(self._compare_lists_in, store))

    def _judge(self, near: Collection[_List], change: Change) -> Job[None]:
        pace, entry = Pace(), change.entry
        # The versions of these say nothing of when they happened.
        is_undated = change.initial or (change.listed and change.type == "DELETED")
        for one in near:
            controller, key = one.who
            if is_undated:
                is_news = one.is_compared
            else:
                is_news = one.is_news(entry) and change.writer != (controller.name, key)
            if is_news and (one.has(entry) or (change.old and one.has(change.old))):
                self._wake(one, entry.key)
            if pace.is_due_after(entry):
                yield

    def _compare_lists_of(self, who: Tracking) -> Job[None]:
        return self._compare_each(list(self.by_key.get(who, {}).values()))

    def _compare_lists_in(self, store: Store) -> Job[None]:
        groups = self._by_store.get(store, _Index()).lists.values()
        return self._compare_each([one for group in groups for one in group])

    def _compare_each(self, lists: list[_List]) -> Job[None]:
        pace = Pace()
        for one in lists:
            store = one.store
            if store.synced and not (store.settling or one.is_compared):
                one.is_compared = True
                key = yield from self._difference(one, pace)
                # A store that is behind may differ for long, and one run for that is enough.
                if key and one.woke_at != store.changed_at:
                    one.woke_at = store.changed_at
                    self._wake(one, key)
                one.versions = {at: it for at, it in one.versions.items() if it > store.position}
            if pace.is_due():
                yield

    def _difference(self, one: _List, pace: Pace) -> Job[str]:
        """The key of an object that has entered, changed or left since the run's answer."""
        store, question = one.store, one.question
        if isinstance(question, Get):
            found = list(filter(None, [store.entries.get(question.key)]))
        else:
            found = yield from reads.in_store(store, question, one.namespace, pace)
        if news := next(filter(one.is_news, found), None):
            return news.key
        for key, version in one.versions.items():
            entry = store.entries.get(key)
            if entry.version > version if entry else store.position >= version:
                return key
            if pace.is_due(0.1):
                yield
        return ""

    def _wake_for_namespaces(self) -> Job[None]:
        pace = Pace()
        for (controller, key), lists in list(self.by_key.items()):
            if not lists or any(getattr(it, "namespace", "") is None for it, _ in lists):
                controller.wake(key, ("namespaces", "", ""))
            if pace.is_due():
                yield

    def _wake(self, one: _List, changed: str) -> None:
        controller, key = one.who
        if self.by_key.get(one.who, {}).get((one.question, one.namespace)) is not one:
            return  # A later run has seen a later answer.
        # The lists of a running key are compared when it ends, if that run reports them.
        one.changed_during_run = key in controller.running
        if not one.changed_during_run:
            controller.wake(key, ("changed", one.store.resource_id, changed))

    def _add(self, who: Tracking, report: TrackList, namespace: str, everywhere: bool) -> _List:
        question, versions = report.question, report.versions
        scope = scope_of(question.resource, namespace, report.within, everywhere)
        if namespace:
            versions = {key: it for key, it in versions.items() if split_key(key)[0] == namespace}
        one = _List(
            who, self._demand.subscribe(scope, self), question, namespace, versions, report.as_of
        )
        index = self._by_store.setdefault(one.store, _Index())
        for clue in one.clues():
            index.lists.setdefault((namespace, clue), set()).add(one)
            if clue[0] == "path":
                index.paths[clue[1]] += 1
        return one

    def _remove(self, one: _List) -> None:
        index = self._by_store[one.store]
        for clue in one.clues():
            index.lists[one.namespace, clue].remove(one)
            if not index.lists[one.namespace, clue]:
                del index.lists[one.namespace, clue]
            if clue[0] == "path":
                index.paths -= Counter([clue[1]])
        if not index.lists:
            del self._by_store[one.store]
            self._demand.unsubscribe(one.store, self)
