"""Remote children that nobody looks after. They are told of, and never swept.

An owner may only seem gone, as it does to a second installation or after a restore from a backup.
"""

from reconciler.core.controllers.base import Controller
from reconciler.core.controllers.owners import owner_keys
from reconciler.core.pacing.jobs import Job, Pace
from reconciler.core.watching.member_sets import MemberSets
from reconciler.objects.marks import OWNER_CLUSTER
from reconciler.objects.resource import split_cluster, split_key
from reconciler.routes import ToFinalize, ToOwner
from reconciler.wire import Wrote


def report_orphans(controller: Controller, members: MemberSets) -> Job[None]:
    # Selectors hide some owners from the controller, but not from the watch for its finalizers.
    unselected = (one for one in controller.sources.values() if isinstance(one.route, ToFinalize))
    primary, pace = next(unselected, controller.primary), Pace()
    if primary is None:
        return
    home = members.home
    owning = [one for one in controller.sources.values() if isinstance(one.route, ToOwner)]
    for source, store in [(it, store) for it in owning for store in it.stores.values()]:
        for child in list(store.entries.values()):
            owner = child.controller() or {}
            is_ours = "namespace" in owner and child.labels().get(OWNER_CLUSTER, home) == home
            is_judged = is_ours and not child.deleting
            for key in owner_keys(source, primary, child, store.prefix) if is_judged else ():
                owners, found = primary.store_for(key), primary.entry(key)
                is_current = owners and owners.synced and owners.follows and store.follows
                member = owner.get("member") and not found and split_cluster(key)[0]
                if member and members.known_at is not None and member not in members.states:
                    controller.warn_once(
                        f"orphan {child.uid}",
                        f"{store.resource_id} {child.key} belongs to {owner['kind']} {key}, whose "
                        "cluster has left. Unless that returns, delete it by hand.",
                    )
                elif is_current and not (found and found.uid == owner["uid"]):
                    controller.warn_once(
                        f"orphan {child.uid}",
                        f"{store.resource_id} {child.key} belongs to {owner['kind']} {key}, which "
                        "is gone. Nothing will delete it, so do that by hand.",
                    )
            if pace.is_due_after(child, 4):
                yield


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
