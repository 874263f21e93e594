"""Whether the controllers have anything to do at once, for a test that waits until they do not."""

from collections.abc import Iterator

from reconciler.core.controllers.base import Controller
from reconciler.core.controllers.parts import Parts
from reconciler.core.controllers.wiring import Wiring
from reconciler.core.scheduling.queue import Item

SOON = 1  # Seconds. By default the first eight retries are each due sooner than this.


def unfinished(parts: Parts, wiring: Wiring) -> Iterator[str]:
    now = parts.clock.now
    if parts.jobs.waiting or parts.demand.opened_or_closed:
        yield "the dispatcher is taking in changes"
    for controller in wiring.all_controllers():
        for item in controller.queue.items.values():
            if state := _state_of(controller, item, now):
                yield f"{controller.name} {item.key} {state}"


def failing(wiring: Wiring) -> list[tuple[str, str, str]]:
    """Each is a controller, a key and its error."""
    every = wiring.controllers.values()
    return [(one.name, key, error) for one in every for key, _, error in one.failing]


def hurry(wiring: Wiring) -> int:
    """Make each key due that waits for a timer. Returns how many there were."""
    delayed = [
        (controller, item)
        for controller in wiring.all_controllers()
        for item in controller.queue.items.values()
        if not (item.running_in or item.waiting_in or item.awaits_group)
    ]
    for controller, item in delayed:
        controller.schedule(item.key, "triggered")
    return len(delayed)


def _state_of(controller: Controller, item: Item, now: float) -> str | None:
    if item.running_in:
        is_for_good = controller.spec.lasts and item.due is None
        return None if is_for_good else "is running"
    if item.waiting_in or item.awaits_group or item.due is None:
        return "is due"
    if item.cause[0] in ("requeued", "resync"):
        return None
    if item.cause[0] == "retried" or controller.fights.rest_of(item.key) == item.due:
        return "runs again in a moment" if item.due - now < SOON else None
    return "has a change to handle"
