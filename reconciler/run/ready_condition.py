"""What one run knows of its controller's `ready=` condition."""

from collections import OrderedDict
from dataclasses import dataclass

from reconciler.objects.conditions import (
    FAILURE_REASONS,
    NEVER_OBSERVED,
    OBSERVED,
    PAUSED,
    WAITING,
    condition_of,
)
from reconciler.objects.values import Object

MAX_REMEMBERED = 10_000

# The generation that a handler has itself called observed, by controller and UID. To forget one
# costs only a repeat of that handler's work.
_claimed: OrderedDict[tuple[str, str], int] = OrderedDict()

# The last reason that a handler gave to `Waiting`, where that was not the default.
_waited: OrderedDict[tuple[str, str], str] = OrderedDict()


@dataclass(slots=True)
class ReadyCondition:
    type: str
    # Those of all the controllers of the object. Empty unless the operator speaks for the whole
    # object, which it does if it keeps the `Ready` condition of a custom resource.
    all_types: tuple[str, ...]
    subject: tuple[str, str]  # The controller's name and the object's UID.
    is_concluded: bool = False  # The run has ended in a way that says something of its generation.
    is_permanent: bool = False
    has_own_observed: bool = False  # The handler has set `status.observedGeneration` itself.
    shown_observed: object = None

    def hide_unfinished(self, body: Object) -> Object:
        """Change the handler's object so that a generation looks observed only once it succeeded.

        Many handlers skip their work if `status.observedGeneration` is the generation. The runtime
        also writes that field after a failure, and such a handler would never try again.
        """
        status = body.get("status")
        if not (self.all_types and type(status) is dict):
            return body
        observed = status.get(OBSERVED)
        if observed == NEVER_OBSERVED and len(status) == 1:
            del body["status"]
        elif type(observed) is int and observed == body["metadata"].get("generation"):
            has_succeeded = condition_of(status, self.type).get("status", "True") == "True"
            if not (has_succeeded or _claimed.get(self.subject) == observed):
                status[OBSERVED] = observed - 1
        self.shown_observed = status.get(OBSERVED)
        return body

    def take_observed(self, fields: Object, stored: Object) -> None:
        """Note the handler's own value in these fields, or remove one that it only copied."""
        if not (self.all_types and OBSERVED in fields):
            return
        value = fields[OBSERVED]
        is_copy = "conditions" in fields and value in (self.shown_observed, stored.get(OBSERVED))
        if is_copy or value in (0, NEVER_OBSERVED):  # 0 is the default of a class's field.
            del fields[OBSERVED]
            return
        self.has_own_observed = True
        _claimed[self.subject] = value
        if len(_claimed) > MAX_REMEMBERED:
            _claimed.popitem(last=False)

    def withdraw_observed(self) -> None:
        self.has_own_observed = False
        _claimed.pop(self.subject, None)

    def remember_wait(self, reason: str) -> None:
        if reason != WAITING:
            _waited[self.subject] = reason
            if len(_waited) > MAX_REMEMBERED:
                _waited.popitem(last=False)

    def is_passing(self, reason: object) -> bool:
        """Whether we wrote this reason for a failure, a wait or a pause, which a later run ends."""
        return reason in (*FAILURE_REASONS, WAITING, PAUSED, _waited.get(self.subject, WAITING))
