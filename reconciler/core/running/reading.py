"""Answering a run's reads: when it asks, and ahead of that.

A key reads nearly the same on every run. So its questions are remembered, and their answers leave
with its next run. They come from the same rules as an answer that is asked for at that moment.
The worker sees to it that none is used once the run may know better (`run/interceptors/ahead.py`).
"""

from collections.abc import Sequence
from functools import lru_cache

import msgspec

from reconciler import wire
from reconciler.core.cache import reads
from reconciler.core.cache.overlay import KeyView
from reconciler.core.controllers.base import MAX_READS_AHEAD, Running
from reconciler.core.controllers.parts import Parts
from reconciler.core.instructions import Reply
from reconciler.core.pacing.jobs import STEP, Job, Pace
from reconciler.declared import ALL_NAMESPACES
from reconciler.objects.paths import path
from reconciler.objects.resource import ResourceType
from reconciler.objects.selectors import parse_labels

MAX_BYTES_AHEAD = 2**16
MAX_QUESTION_BYTES = 1024
AHEAD_SECONDS = 0.25


class Reading:
    """Answers from the cache as the asking key may see it. A review asks with no run."""

    def __init__(self, parts: Parts) -> None:
        self._parts = parts

    def get(self, run: Running | None, question: wire.Get) -> wire.Answer:
        answer = reads.get(self._parts.cache, self._reader(run), question)
        if run:
            _remember(run, question, answer)
        return answer

    def list_(self, run: Running | None, question: wire.List, worker: int, number: int) -> None:
        # Now, so that a bad question fails its asker and not a later step.
        parse_labels(question.labels)
        for text, _ in question.where:
            path(text)
        search = self._search(run, self._reader(run), question, Pace())
        self._parts.jobs.add_read(self._reply(run, question, worker, number, search))

    def answer_ahead(self, run: Running, message: wire.Run) -> float:
        """Returns the work that it took, which is one step at most."""
        questions = run.controller.last_reads.get(message.key)
        if not questions and (example := run.controller.example) and (entry := message.entry):
            # The example of a member's key would be of the wrong cluster.
            questions = example.reads_of(entry.key, entry.uid) if entry.key == message.key else ()
        if not questions:
            return 0
        reader, pace, room = self._reader(run), Pace(), MAX_BYTES_AHEAD
        message.ahead_until = self._parts.clock.now + AHEAD_SECONDS
        for question in questions:
            if isinstance(question, wire.Get):
                answer = reads.get(self._parts.cache, reader, question)
            else:
                try:
                    next(self._search(run, reader, question, pace))
                    return STEP  # It has become too long. The run must ask for the rest.
                except StopIteration as end:
                    answer = end.value
            if (size := answer.size) <= room:
                room -= size
                message.ahead.append((question, answer))
                run.answered_ahead.append(question)
        return pace.work + len(questions)

    def _reader(self, run: Running | None) -> reads.Reader:
        is_tracked = self._parts.is_tracked
        if run is None:
            return reads.Reader(KeyView(), is_tracked, lambda *_: [])
        return reads.Reader(
            self._parts.overlay.view(run.writer),
            lambda store: is_tracked(store) or run.controller.is_woken_by(store),
            run.controller.owned_stores,
        )

    def _search(
        self, run: Running | None, reader: reads.Reader, question: wire.List, pace: Pace
    ) -> Job[wire.Answer]:
        namespaces = self._namespaces_for(run, question)
        answer = yield from reads.list_(self._parts.cache, reader, question, namespaces, pace)
        answer.is_partial = not (namespaces or question.owner)
        return answer

    def _namespaces_for(self, run: Running | None, question: wire.List) -> Sequence[str]:
        if run and question.owner and question.namespace is None:
            # A cluster-scoped object's children are wherever its controller's `owns` looks.
            owning = run.controller.owning(question.resource)
            stores = (store for source in owning for store in source.stores.values())
            kind = question.resource.id
            if owned := sorted({one.scope.namespace for one in stores if one.resource_id == kind}):
                return [ALL_NAMESPACES] if ALL_NAMESPACES in owned else owned
        return self._parts.declared.namespaces_of(question.resource, question.namespace)

    def _reply(
        self,
        run: Running | None,
        question: wire.List,
        worker: int,
        number: int,
        search: Job[wire.Answer],
    ) -> Job[None]:
        answer = yield from search
        answer.id = number
        if run:
            _remember(run, question, answer)
        for chunk in reads.in_chunks(answer):
            self._parts.outbox.append(Reply(worker, chunk))
            if chunk.more:
                yield


def _remember(run: Running, question: wire.Read, answer: wire.Answer) -> None:
    is_short = len(run.asked) < MAX_READS_AHEAD and len(answer.entries) + len(answer.live) < STEP
    is_small = is_short and answer.size <= MAX_BYTES_AHEAD
    if is_small and len(wire.encode(question)) <= MAX_QUESTION_BYTES:
        run.asked.append(msgspec.structs.replace(question, resource=_shared(question.resource)))


@lru_cache(maxsize=256)
def _shared(resource: ResourceType) -> ResourceType:
    """Each question arrives with a copy of its own, which is larger than the rest of it."""
    return resource
