"""For a daemon, which a change of its object restarts."""

from reconciler.run.effects import Interceptor, Steps, T
from reconciler.run.session import Session
from reconciler.wire import WriteBegins, WriteEnded


class Announcing(Interceptor):
    """Tells the dispatcher of each write beforehand, so that it knows an early echo as ours."""

    def __init__(self, session: Session) -> None:
        super().__init__(session.effects)
        self._session = session

    def around(self, operation: Steps[T], *, may_change_own: bool) -> Steps[T]:
        operation = self._announced(operation) if may_change_own else operation
        return self.inner.around(operation, may_change_own=may_change_own)

    def _announced(self, write: Steps[T]) -> Steps[T]:
        self._session.check_writable()
        try:
            yield from self.perform(WriteBegins())
            return (yield from write)
        finally:
            self.host.report(WriteEnded(self._session.run))
