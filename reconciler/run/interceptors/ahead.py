"""The answers that came with a run, for the reads that its key made last time."""

import time
from typing import Any

from reconciler.objects.resource import ResourceType
from reconciler.run.effects import Call, ClientCall, Effect, Effects, Interceptor, Steps
from reconciler.wire import Answer, Read, SetNamespaces


class AnswersAhead:
    """Each serves one read, so a handler that polls sees changes. Threads may share it."""

    def __init__(self, answers: list[tuple[Read, Answer]], until: float) -> None:
        self._unread = {question: (at, answer) for at, (question, answer) in enumerate(answers)}
        self._until = until
        self._void_kinds: set[str] = set()

    def take(self, question: Read) -> Answer | None:
        if not self._unread or time.monotonic() > self._until:
            return None
        if self._void_kinds and question.resource.name in self._void_kinds:
            return None
        found = self._unread.pop(question, None)
        return found[1] if found else None

    def void(self, resource: ResourceType) -> None:
        """The run writes this kind, or learns of it otherwise, and must not go back in time."""
        self._void_kinds.add(resource.name)

    def void_all(self) -> None:
        self._until = 0

    def unread(self) -> list[int]:
        return [at for at, _ in list(self._unread.values())]


class AnsweringAhead(Interceptor):
    """Serves reads from those answers, until the run may know better."""

    def __init__(self, inner: Effects, answers: AnswersAhead) -> None:
        super().__init__(inner)
        self._answers = answers

    def perform(self, effect: Effect) -> Steps[Any]:
        if isinstance(effect, Read):
            if answer := self._answers.take(effect):
                return answer
            self._answers.void(effect.resource)
        elif isinstance(effect, Call):
            self._answers.void(effect.resource)
        elif isinstance(effect, SetNamespaces) or (
            isinstance(effect, ClientCall) and effect.method != "GET"
        ):
            self._answers.void_all()
        return (yield from self.inner.perform(effect))
