"""The answers that came with a run, for the reads that its key made last time."""

import time
from typing import Any

from reconciler.objects.resource import ResourceType
from reconciler.run.effects import Call, ClientCall, Effect, Effects, Interceptor, Steps
from reconciler.wire import Answer, Get, List, Read, SetNamespaces


class AnswersAhead:
    """Each serves one read, so a handler that polls sees changes. Threads may share it."""

    def __init__(self, answers: list[tuple[Read, Answer]], until: float) -> None:
        self._unread = {question: (at, answer) for at, (question, answer) in enumerate(answers)}
        self._until = until
        self._void_kinds: set[str] = set()
        self._void_lists: set[str] = set()  # These kinds' single objects may still be served.
        self._void_objects: set[tuple[str, str]] = set()

    def take(self, question: Read) -> Answer | None:
        if not self._unread or time.monotonic() > self._until:
            return None
        if (self._void_kinds or self._void_lists) and self._is_void(question):
            return None
        found = self._unread.pop(question, None)
        return found[1] if found else None

    def void(self, resource: ResourceType) -> None:
        """The run learns of this kind otherwise, and must not go back in time."""
        self._void_kinds.add(resource.id)

    def void_object(self, resource: ResourceType, key: str) -> None:
        """The run writes one object, or asks for it. Any list of its kind may hold that."""
        self._void_objects.add((resource.id, key))
        self._void_lists.add(resource.id)

    def void_all(self) -> None:
        self._until = 0

    def unread(self) -> list[int]:
        return [at for at, _ in list(self._unread.values())]

    def _is_void(self, question: Read) -> bool:
        kind = question.resource.id
        if kind in self._void_kinds:
            return True
        if isinstance(question, Get):
            return (kind, question.key) in self._void_objects
        return kind in self._void_lists


class AnsweringAhead(Interceptor):
    """Serves reads from those answers, until the run may know better."""

    def __init__(self, inner: Effects, answers: AnswersAhead) -> None:
        super().__init__(inner)
        self._answers = answers

    def perform(self, effect: Effect) -> Steps[Any]:
        if isinstance(effect, Read) and (answer := self._answers.take(effect)):
            return answer
        if isinstance(effect, Get) or (isinstance(effect, Call) and _names_one_object(effect)):
            self._answers.void_object(effect.resource, effect.key)
        elif isinstance(effect, List | Call):
            self._answers.void(effect.resource)
        elif isinstance(effect, SetNamespaces) or (
            isinstance(effect, ClientCall) and effect.method != "GET"
        ):
            self._answers.void_all()
        return (yield from self.inner.perform(effect))


def _names_one_object(call: Call) -> bool:
    """A live read counts for its whole kind, as it does in the dispatcher."""
    return call.verb not in ("get", "list") and not call.key.endswith("/") and call.key != ""
