"""Remote children that nobody looks after. They are told of, and never swept.

An owner may only seem gone, as it does to a second installation or after a restore from a backup.
"""

from reconciler.core.controllers.base import Controller
from reconciler.core.controllers.owners import owner_keys
from reconciler.core.pacing.jobs import Job, Pace
from reconciler.core.watching.member_sets import MemberSets
from reconciler.core.watching.sources import Source
from reconciler.objects.marks import OWNER_CLUSTER
from reconciler.objects.resource import split_cluster, split_key
from reconciler.objects.values import Object
from reconciler.routes import ToFinalize, ToOwner
from reconciler.wire import Wrote


def report_orphans(controller: Controller, members: MemberSets) -> Job[None]:
    # Selectors hide some owners from the controller, but not from the watch for their finalizer.
    hidden = ToFinalize(controller.spec.children_finalizer or "")
    views = [
        it for it in controller.sources.values() if it is controller.primary or it.route == hidden
    ]
    owning = [one for one in controller.sources.values() if isinstance(one.route, ToOwner)]
    pace, home = Pace(), members.home
    for source, store in [(it, store) for it in owning for store in it.stores.values()]:
        for child in list(store.entries.values()):
            owner = child.controller() or {}
            is_ours = "namespace" in owner and child.labels().get(OWNER_CLUSTER, home) == home
            is_judged = is_ours and store.follows and not child.deleting
            for key in owner_keys(source, views[-1], child, store.prefix) if is_judged else ():
                if verdict := _verdict(views, key, owner, members):
                    whose = f"{store.resource_id} {child.key} belongs to {owner['kind']} {key}"
                    controller.warn_once(f"orphan {child.uid}", f"{whose}, {verdict}")
            if pace.is_due_after(child, 4):
                yield


def _verdict(views: list[Source], key: str, owner: Object, members: MemberSets) -> str:
    """Empty if the owner exists, or may."""
    if any(found.uid == owner["uid"] for view in views if (found := view.entry(key))):
        return ""
    has_left = owner["member"] and split_cluster(key)[0] not in members.states
    if has_left and members.known_at is not None:
        return "whose cluster has left. Unless that returns, delete it by hand."
    stores = [view.store_for(key) for view in views]
    if all(store and store.synced and store.follows for store in stores):
        return "which is gone. Nothing will delete it, so do that by hand."
    return ""


def report_if_unwatched(controller: Controller, created: Wrote) -> None:
    resource, namespace = created.resource, split_key(created.entry.key)[0]
    is_remote = "namespace" in (created.entry.controller() or {})
    if is_remote and not controller.owned_stores(resource, namespace):
        controller.warn_once(
            f"unwatched {resource.id} {namespace}",
            f"Controller {controller.name} has children among {resource.id} in {namespace}, where "
            "its owns= does not watch, so their drift wakes nothing. Add that namespace to "
            "--namespace, and their clusters to owns=.",
        )
