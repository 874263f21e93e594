"""`Part`: declarations that belong to no operator yet."""

import inspect
import re
from collections.abc import Callable

from reconciler.api.declarer import Declarer
from reconciler.api.registry import Addition, Registry, unincluded_parts
from reconciler.objects.values import shown


class Part(Declarer):
    """Lets a module or a library declare without importing the operator. See `app.include`."""

    def __init__(self) -> None:
        # This one is only for the checks, so that a fault has the line number of its decorator.
        self._checked = Registry("part", None)
        self._includers: list[Callable[[Addition], None]] = []
        frame = inspect.currentframe()
        maker = frame and frame.f_back
        self._place = f"{maker.f_code.co_filename}, line {maker.f_lineno}" if maker else ""

    def include(self, part: "Part") -> None:
        """Take on all that another part declares."""
        pass_on(part, self._add)

    def _add(self, addition: Addition) -> None:
        if not self._checked.take(addition):
            return
        for includer in self._includers:
            includer(addition)
        # A library may offer parts that this program has no use for.
        if not self._includers and not re.search("/(site|dist)-packages/", self._place):
            unincluded_parts[self] = self._place


def pass_on(part: Part, includer: Callable[[Addition], None]) -> None:
    """What the part declares later is passed on too, so the order of imports does not matter."""
    if not isinstance(part, Part):
        given = f"the module {part.__name__}" if inspect.ismodule(part) else shown(part)
        raise ValueError(f"include takes a Part, not {given}. Pass the variable that holds Part().")
    unincluded_parts.pop(part, None)
    part._includers.append(includer)
    for addition in list(part._checked.additions):
        includer(addition)
