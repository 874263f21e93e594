"""Which controllers are for the same objects. Each run asks, so it must not cost a search."""

from reconciler.core.controllers.base import Controller
from reconciler.core.watching.demand import Demand


class Peers:
    def __init__(self, controllers: list[Controller], demand: Demand) -> None:
        self._controllers, self._demand = controllers, demand
        self._found: dict[Controller, list[Controller]] = {}
        self._bindings = demand.bindings

    def of(self, controller: Controller) -> list[Controller]:
        """It is one of them itself, unless it has no objects."""
        if self._bindings != self._demand.bindings:
            self._found, self._bindings = {}, self._demand.bindings
        if controller not in self._found:
            ours = controller.primary
            self._found[controller] = [
                one
                for one in self._controllers
                if ours and one.primary and one.primary.has_keys_of(ours)
            ]
        return self._found[controller]
