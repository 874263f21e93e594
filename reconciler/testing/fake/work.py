"""What the dispatcher would give a worker to do, for `FakeContext.run`."""

from collections.abc import Callable
from typing import Any

from reconciler.api.registry import Registry
from reconciler.objects.conditions import READY
from reconciler.objects.entry import Entry
from reconciler.objects.filters import group_of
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
        self._resolve = resolve

    def controller_of(self, registry: Registry, handler: Callable[..., Any]) -> Declaration:
        name = getattr(handler, "__name__", repr(handler))
        found = [one for one in registry.declarations.values() if one.handler == handler]
        if not found:
            raise ValueError(
                f"{name} is no handler of operator {registry.name}. Pass the function under the "
                "decorator. To run its finalize=, call ctx.delete(ctx.object) first."
            )
        for one in filter(self._is_for_our_kind, found):
            return one
        if found[0].kind is None:
            raise ValueError(f"{name} has no object of its own. Make the context without one.")
        kind = self._resolve(found[0].kind).kind
        raise ValueError(f"{name} handles a {kind}. Make the context with one as its object.")

    def work_for(
        self, registry: Registry, controller: Declaration, entry: Entry | None
    ) -> work.Work | None:
        """None if the object has gone, and there is nothing more to do."""
        spec = controller.spec
        if spec.primary is None:
            return work.Task() if spec.mode == "task" else work.Aggregate()
        if spec.mode == "events" and (old := self.delivered.get(spec.name)):
            if entry:
                return work.Delivery(entry, old, "MODIFIED", False)
            return work.Delivery(old, old, "DELETED", False)
        if entry is None:
            return None
        if not (_selects(controller, entry) or (spec.finalizer and entry.deleting)):
            raise ValueError(
                f"Controller {spec.name} would not run for {entry.key}, since it selects "
                f"{spec.primary.labels}. Give the object those labels."
            )
        if spec.mode == "events":
            return work.Delivery(entry, None, "ADDED", False)
        if spec.mode == "daemon":
            return work.Daemon(entry)
        group = group_of(spec.group, entry) if spec.group else ""
        return work.Reconcile(entry, group=group, ready_types=self._ready_types(registry, entry))

    def note_success(self, name: str, done: work.Work) -> None:
        """An event that has failed is delivered again."""
        if isinstance(done, work.Delivery):
            self.delivered[name] = done.entry
            if done.event == "DELETED":
                del self.delivered[name]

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
    return primary is not None and labels_match(primary.labels, entry.labels())
