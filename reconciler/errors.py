"""The exceptions that cross between the runtime's parts and its users."""

from collections.abc import Sequence
from datetime import timedelta


class SetupError(Exception):
    """Something that the user must mend. Shown as one message, without a traceback."""


class BadRequest(ValueError):
    """A handler or a command asked the dispatcher for something that cannot be done.

    The asker gets the message. Any other exception in the dispatcher is a bug of ours.
    """


class Permanent(Exception):
    """Raise from a handler when a retry cannot help. The key waits for its next trigger."""


class Temporary(Exception):
    """Raise from a handler to be retried, with a message for the readers of its object."""


class Waiting(Exception):
    """Raise from a handler that cannot go on yet. That is no failure.

    The key runs again at its next trigger, or once `after` has passed.
    """

    def __init__(
        self, message: str, *, reason: str = "Waiting", after: float | timedelta | None = None
    ) -> None:
        super().__init__(message)
        self.reason = reason
        self.after = after


class Undecodable(ValueError):
    """An object does not fit its class, or is too large to be read."""


class Unconvertible(Undecodable):
    """An object cannot be turned into another version of its kind."""


class Misspelled(ValueError):
    """A write names a field as Python does. The message holds only the names of fields."""


class Deny(Exception):
    """Raise from an admission hook to refuse the request. Its sender sees the message."""


class ApiError(Exception):
    """A request to the API server failed. `status` is 0 when no answer came."""

    def __init__(self, status: int, reason: str, message: str) -> None:
        super().__init__(status, reason, message)
        self.status = status
        self.reason = reason
        self.message = message
        self.retry_after: float | None = None  # Seconds, when the server named a wait.

    def __str__(self) -> str:
        return f"{self.message} ({self.status} {self.reason})" if self.status else self.message


class NotFound(ApiError):
    """The object, its namespace or its kind does not exist."""


class Conflict(ApiError):
    """The object changed, was replaced, or belongs to someone else."""


class Unreachable(ApiError):
    """A member cluster is down, does not answer, or does not accept its credentials."""

    def __init__(self, cluster: str, problem: str, sent: bool = False) -> None:
        super().__init__(0, "Unreachable", f"Cluster {cluster} is unreachable: {problem}")
        self.args = (cluster, problem)
        self.cluster = cluster
        self.sent = sent  # The request may have been carried out all the same.


class UnknownFields(ApiError):
    """The server refused a write, since it would have dropped these fields."""

    def __init__(self, status: int, reason: str, message: str, fields: Sequence[str] = ()) -> None:
        super().__init__(status, reason, message)
        self.fields = fields


class Ending(ApiError):
    """An object cannot be made, since its namespace or its owner is being deleted."""


class Unreadable(ApiError):
    """An answer came, but not one that Kubernetes gives. Only a parser raises this."""

    def __init__(self, problem: str) -> None:
        super().__init__(0, "Unreadable", f"The server sent something unreadable: {problem}")
        self.args = (problem,)
