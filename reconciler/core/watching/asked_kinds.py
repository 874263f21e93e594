"""`ctx.serves`: which controllers have asked for which kinds, so that a change can wake them."""

from reconciler.core.watching.watcher import Watcher
from reconciler.errors import SetupError
from reconciler.objects.catalog import Catalog, UnknownKind

MOST_SPELLINGS = 1000  # Handlers may take them from objects. The oldest is then forgotten.


class AskedKinds:
    def __init__(self) -> None:
        self.answers: dict[str, bool] = {}  # By spelling.
        self._askers: dict[str, set[str]] = {}
        self._catalog = Catalog([])

    def ask(self, spelling: str, asker: Watcher | None) -> bool:
        """Raises SetupError if it cannot be known."""
        if spelling not in self.answers:
            self.answers[spelling] = self._is_served(spelling)
        answer = self.answers[spelling]
        self._askers.setdefault(spelling, set()).update([asker.name] if asker else ())
        if len(self.answers) > MOST_SPELLINGS:
            oldest = next(iter(self.answers))
            del self.answers[oldest], self._askers[oldest]
        return answer

    def learn(self, catalog: Catalog) -> set[str]:
        """Returns the names of those who would now get another answer."""
        self._catalog, outdated = catalog, set()
        for spelling, earlier in self.answers.items():
            try:
                self.answers[spelling] = self._is_served(spelling)
            except SetupError:
                continue
            if self.answers[spelling] != earlier:
                outdated |= self._askers[spelling]
        return outdated

    def _is_served(self, spelling: str) -> bool:
        try:
            self._catalog.resolve(spelling)
        except UnknownKind:
            return False
        return True
