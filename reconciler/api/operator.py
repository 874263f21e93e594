"""`Operator`: the controllers of one program."""

from collections.abc import Iterable, Sequence

from reconciler.api.declarer import Declarer
from reconciler.api.part import Part, pass_on
from reconciler.api.registry import Addition, Registry
from reconciler.api.script import modules_being_run, run_as_script
from reconciler.objects.names import check_namespaces, check_operator_name


class Operator(Declarer):
    """The name also names the field manager, the Leases and the finalizer.

    `namespaces=None` watches all of them, and `[]` none yet. Flags override it.
    """

    def __init__(self, name: str, namespaces: Iterable[str] | None = None) -> None:
        self.name = check_operator_name(name)
        watched = None if namespaces is None else tuple(check_namespaces(namespaces))
        self._registry = Registry(self.name, watched)

    def include(self, part: Part) -> None:
        """Take on all that the part declares, as if it had been declared here."""
        pass_on(part, self._add)

    def run(self, argv: Sequence[str] | None = None) -> None:
        """Become `reconciler run` on this file. It does nothing while the file is imported."""
        if set(modules_being_run()) <= {"__main__"}:
            run_as_script(self, self._registry.spec(), self._registry.modules, argv)

    def _add(self, addition: Addition) -> None:
        self._registry.take(addition)


def registry_of(operator: Operator) -> Registry:
    return operator._registry
