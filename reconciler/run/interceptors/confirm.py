"""For a run that is suspected of killing its worker."""

from reconciler.run.effects import Interceptor, Steps, T
from reconciler.wire import Confirm


class Confirming(Interceptor):
    """Makes each call of a context return only once the dispatcher has heard of its writes.

    Otherwise a crash loses the report, and the write's echo wakes the key in spite of its backoff.
    """

    def around(self, operation: Steps[T], *, may_change_own: bool) -> Steps[T]:
        try:
            result = yield from self.inner.around(operation, may_change_own=may_change_own)
        except Exception:
            yield from self.perform(Confirm())
            raise
        yield from self.perform(Confirm())
        return result
