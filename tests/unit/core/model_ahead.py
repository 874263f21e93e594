"""The answers that came with a run of the model, behind the interceptor that a worker uses."""

import math

from reconciler.run.effects import Effects
from reconciler.run.interceptors.ahead import AnsweringAhead, AnswersAhead


class Ahead:
    def __init__(self, run):
        answers = AnswersAhead(run.ahead, math.inf)
        self.unread = answers.unread
        self._effects = AnsweringAhead(Effects(None), answers)
        self._seen = {}

    def pass_on(self, effect):
        """The answer ahead, if the effect is served by one."""
        try:
            next(self._effects.perform(effect))
        except StopIteration as end:
            return end.value

    def check_order(self, question, answer):
        for entry in answer.entries:
            place = question.resource, entry.key
            assert entry.version >= self._seen.get(place, 0), "a read went back in time"
            self._seen[place] = entry.version
