"""What the dispatcher would give a worker to do, for `FakeContext.run`."""

import contextlib
import re
from collections.abc import Callable, Iterator
from typing import Any

from reconciler import wire
from reconciler.api.registry import Registry
from reconciler.errors import NotFound
from reconciler.objects.conditions import READY
from reconciler.objects.entry import Entry
from reconciler.objects.filters import group_of
from reconciler.objects.paths import canonical, path
from reconciler.objects.resource import ResourceType, is_built_in
from reconciler.objects.selectors import labels_match
from reconciler.run.declarations import Declaration
from reconciler.typed.conversion import Kind
from reconciler.wire import work


class FakeDispatcher:
    """Hands out the work of one key. `resource` is that of its object, if it has one."""

    def __init__(
        self, resource: ResourceType | None, resolve: Callable[[Kind], ResourceType]
    ) -> None:
        self.resource = resource
        self.delivered: dict[str, Entry] = {}  # By events controller, the last state that it got.
        self._wanted: dict[str, list[tuple[str, str]]] = {}  # By controller, as in `wire.Done`.
        self._attempts: dict[str, int] = {}
        self._resolve = resolve

    def controller_of(
        self, registry: Registry, handler: Callable[..., Any], entry: Entry | None
    ) -> Declaration:
        name = getattr(handler, "__name__", repr(handler))
        found = [one for one in registry.declarations.values() if one.handler == handler]
        if not found:
            raise ValueError(
                f"{name} is no handler of operator {registry.name}. Pass the function under the "
                "decorator. For finalize=, run that, call ctx.delete(ctx.object) and run it again."
            )
        if fitting := list(filter(self._is_for_our_kind, found)):
            return next((one for one in fitting if entry and _selects(one, entry)), fitting[0])
        if found[0].kind is None:
            raise ValueError(f"{name} has no object of its own. Make the context without one.")
        kind = self._resolve(found[0].kind).kind
        raise ValueError(f"{name} handles a {kind}. Make the context with one as its object.")

    def run_of(
        self,
        registry: Registry,
        controller: Declaration,
        key: str,
        entry: Entry | None,
        attempt: int,
    ) -> wire.Run | None:
        """None if there is nothing to do. `attempt` holds for the controller's first run."""
        name, task = controller.spec.name, self._work_for(registry, controller, entry)
        if task is None:
            return None
        run = wire.Run(0, name, key, self._attempts.get(name, attempt), task)
        if any(one.owned for one in registry.declarations.values() if one is not controller):
            run.shared_kinds = tuple(self._owned_kinds(controller))
        return run

    def may_prune(self, controller: str, child: wire.MayPrune) -> bool:
        others = (wanted for name, wanted in self._wanted.items() if name != controller)
        return not any((child.resource, child.key) in wanted for wanted in others)

    def note_end(self, run: wire.Run, done: wire.Done) -> int:
        """Returns the next attempt. An event that is retried is delivered again."""
        name, is_retried = run.controller, done.outcome in ("error", "conflict")
        self._attempts[name] = run.attempt + 1 if is_retried else 1
        if done.wanted is not None:
            self._wanted[name] = done.wanted
        if isinstance(run.work, work.Delivery) and not (is_retried or done.outcome == "requeue"):
            self.delivered[name] = run.work.entry
            if run.work.event == "DELETED":
                del self.delivered[name]
        return self._attempts[name]

    def _owned_kinds(self, controller: Declaration) -> Iterator[str]:
        for one in controller.owned:
            with contextlib.suppress(NotFound, ValueError):
                yield self._resolve(one.kind).name

    def _work_for(
        self, registry: Registry, controller: Declaration, entry: Entry | None
    ) -> work.Work | None:
        spec = controller.spec
        if spec.primary is None:
            return work.Task() if spec.mode == "task" else work.Aggregate()
        if spec.mode == "events" and (old := self.delivered.get(spec.name)):
            if not (entry and _selects(controller, entry)):
                return work.Delivery(old, old, "DELETED", False)
            return (
                None
                if entry.version == old.version
                else work.Delivery(entry, old, "MODIFIED", False)
            )
        is_released = entry is None or (
            entry.deleting and spec.finalizer and not set(spec.finalizers) & set(entry.finalizers())
        )
        if is_released and spec.name not in self._attempts:
            raise ValueError(
                f"Controller {spec.name} would never run for an object that is deleted before its "
                "first run. Call ctx.run once, then ctx.delete(ctx.object), then ctx.run again."
            )
        if entry is None:
            return None
        if not (_selects(controller, entry) or (spec.finalizer and entry.deleting)):
            raise ValueError(
                f"Controller {spec.name} would not run for {entry.key}, since it selects "
                f"{spec.primary.labels} {spec.primary.fields}".strip()
                + ". Make the object match that."
            )
        if spec.mode == "events":
            return work.Delivery(entry, None, "ADDED", False)
        if spec.mode == "daemon":
            return work.Daemon(entry)
        group = group_of(spec.group, entry) if spec.group else ""
        return work.Reconcile(entry, group=group, ready_types=self._ready_types(registry, entry))

    def _is_for_our_kind(self, controller: Declaration) -> bool:
        if controller.kind is None or self.resource is None:
            return controller.kind is None and self.resource is None
        return self._resolve(controller.kind).name == self.resource.name

    def _ready_types(self, registry: Registry, entry: Entry) -> tuple[str, ...]:
        types = tuple(
            one.spec.ready
            for one in registry.declarations.values()
            if one.spec.ready and self._is_for_our_kind(one) and _selects(one, entry)
        )
        is_custom = self.resource is not None and not is_built_in(self.resource.group)
        return types if READY in types and is_custom else ()


def _selects(controller: Declaration, entry: Entry) -> bool:
    primary = controller.spec.primary
    if primary is None or not labels_match(primary.labels, entry.labels()):
        return False
    for name, sign, wanted in re.findall(r"([^,=!]+)(!=|==?)([^,]*)", primary.fields):
        value = next(iter(entry.values(path(name.strip()))), "")
        text = value if isinstance(value, str) else canonical(value).decode()
        if (text == wanted.strip()) == (sign == "!="):
            return False
    return True
