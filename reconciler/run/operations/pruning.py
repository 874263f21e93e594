"""`prune`: deleting the children that a run does not want. In any doubt, a child stays."""

import time
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

from reconciler.errors import ApiError, NotFound, Waiting
from reconciler.kube.http import is_of_ending_kind
from reconciler.objects.entry import Entry
from reconciler.objects.marks import hide_marks
from reconciler.objects.remote_children import ChildPlace
from reconciler.objects.resource import ResourceType, split_key
from reconciler.objects.selectors import labels_match
from reconciler.objects.values import shown
from reconciler.run.effects import Steps, T
from reconciler.run.operations import deleting, ownership, reading, writing
from reconciler.run.operations.children import is_made_here
from reconciler.run.operations.members import roll_of
from reconciler.run.operations.owned_kinds import is_kind, owned_here, served
from reconciler.run.operations.remote_record import forget_places
from reconciler.run.session import Session
from reconciler.typed.conversion import Kind, from_entry, selector_text, spelling_in, to_manifest
from reconciler.wire import List, MayPrune


class _Search(NamedTuple):
    """The children of one kind that may be pruned."""

    kind: Kind
    resource: ResourceType
    labels: str
    owned_labels: list[str]  # Those of `owns`, of which a child has one. "" is any child.

    def finds(self, session: Session, entry: Entry) -> bool:
        if entry.deleting or not ownership.is_controller(session, entry):
            return False
        if not is_made_here(session, entry):
            return False
        labels = entry.labels()
        is_owned = any(labels_match(selector, labels) for selector in self.owned_labels)
        return is_owned and labels_match(self.labels, labels)


def prune(
    session: Session, kinds: Sequence[Kind], keep: Iterable[object], labels: object
) -> Steps[list[Any]]:
    """That of a member prunes only there. That of the key's own context prunes everywhere."""
    session.check_writable()
    if session.own is None:
        raise ValueError("This run has no object of its own, so it has no children to prune.")
    if session.own_may_be_old:
        raise ValueError("Events and daemons may have an old state. Prune from @app.reconcile.")
    if not (kinds or session.host.owns(session.controller)) and session.host.has_every_object:
        raise ValueError(
            "This controller owns no kind. Add owns=[...], or name the kinds to prune."
        )
    places = reading.remote_places(session) if session.note_place else []
    if session.is_members:
        places = [one for one in places if one.cluster_from(session.own_cluster) == session.cluster]
    is_near = session.cluster == session.own_cluster
    searches = (yield from _searches(session, kinds, selector_text(labels))) if is_near else []
    keep = _listed(keep)
    kept = yield from _keys_of(session, keep)
    session.wanted.has_pruned = True
    if session.own.deleting or session.own_is_gone or session.wanted.has_waited:
        return []
    # Every list comes first, so that one which fails leaves all children alone.
    found = []
    for search in searches:
        found += [(search, it) for it in (yield from _children(session, search, session.own.uid))]
    deleted = yield from _delete_unwanted(session, found, kept)
    if places:
        deleted += yield from _prune_remote(session, places, kinds, keep, selector_text(labels))
    return deleted


def _delete_unwanted(
    session: Session, found: list[tuple[_Search, Entry]], kept: set[tuple[str, str]]
) -> Steps[list[Any]]:
    def is_unwanted(resource: ResourceType, entry: Entry) -> bool:
        is_kept = (resource.name, entry.key) in kept
        return not (is_kept or session.wanted.has(resource, entry.key))

    unwanted = [
        (it, entry)
        for it, entry in found
        if is_unwanted(it.resource, entry) and it.finds(session, entry)
    ]
    # The cache may not show yet that the owner is being deleted, with its children orphaned.
    if not unwanted or (yield from ownership.is_own_deleted(session)):
        return []
    deleted = []
    for search, entry in unwanted:
        if not _may_delete(session):
            break
        if search.resource.id in session.wanted.shared_kinds:
            answer = yield from session.ask(MayPrune(search.resource.id, entry.key))
            if not answer.is_true:
                continue
        if is_unwanted(search.resource, entry) and (yield from _delete(session, search, entry)):
            deleted.append(_decoded(entry, search.kind))
    return deleted


def _prune_remote(
    session: Session, places: list[ChildPlace], kinds: Sequence[Kind], keep: list[Any], labels: str
) -> Steps[list[Any]]:
    """A member that is down or has left is not empty. One that fails holds up no other."""
    members = (yield from roll_of(session)).members if any(it.member for it in places) else {}
    deleted, emptied, failure = [], [], None
    for place in places:
        if place.member and (place.member not in members or members[place.member].problem):
            continue
        there = session.in_cluster(place.cluster_from(session.own_cluster))
        try:
            for search in (yield from _searches(there, kinds, labels)):
                if search.resource.name != place.resource:
                    continue
                children = partial(reading.remote_children, there, search.resource, place.namespace)
                found = [(search, entry) for entry in (yield from children())]
                gone = yield from _delete_unwanted(there, found, (yield from _keys_of(there, keep)))
                deleted += gone
                is_empty = len(gone) == len(found) and not _is_wanted_in(there, search, place)
                emptied += [place] if is_empty and not (yield from children(live=True)) else []
        except ApiError as error:
            failure = error
    if emptied and _may_delete(session):
        yield from forget_places(session, emptied, [session.controller])
    if failure:
        raise failure
    return deleted


def _is_wanted_in(session: Session, search: _Search, place: ChildPlace) -> bool:
    """Another task of the run may be about to write there."""
    wanted = list(session.wanted.keys)
    return any(
        it == search.resource.id and split_key(key)[0] == place.namespace for it, key in wanted
    )


def wanted_of_shared_kinds(session: Session, is_requeued: bool) -> list[tuple[str, str]] | None:
    """For the other controllers' pruning. None if the run may have ended before its children."""
    wanted = session.wanted
    keys = [one for one in wanted.keys if one[0] in wanted.shared_kinds]
    is_early = wanted.has_waited or (is_requeued and not (keys or wanted.has_pruned))
    return None if is_early or wanted.incomplete_since or session.is_stopping() else keys


def noting_failure(session: Session, operation: Steps[T]) -> Steps[T]:
    """A handler that catches a failure may skip the writes of children that it still wants."""
    try:
        return (yield from operation)
    except BaseException as error:
        if isinstance(error, Waiting):
            session.wanted.has_waited = True
        elif not _is_routine(error):
            session.wanted.incomplete_since = "one of its calls of ctx failed"
        if session.cluster != session.own_cluster and not isinstance(error, Waiting):
            session.host.member_failures[session.cluster] = time.monotonic()
        raise


def _is_routine(error: BaseException) -> bool:
    """Handlers catch these around one call, to make a child only once or only where they can."""
    if not isinstance(error, ApiError):
        return False
    return is_of_ending_kind(error) or error.reason in ("AlreadyExists", "UnknownKind")


def _may_delete(session: Session) -> bool:
    """Only a run that has got through all its writes knows which children are wanted."""
    if cause := session.wanted.incomplete_since:
        session.warn_once(f"ctx.prune deletes nothing in this run, since {cause}.")
    is_busy = session.wanted.unnamed or session.wanted.has_waited or session.awaits.unstarted()
    return not (cause or is_busy or session.is_stopping())


def _searches(session: Session, kinds: Sequence[Kind], labels: str) -> Steps[list[_Search]]:
    owns = owned_here(session)
    searches: dict[str, _Search] = {}
    for kind in kinds or [one.kind for one in owns]:
        # A kind that is named must exist, unless clusters may differ in that.
        is_needed = kinds and not (session.note_place or session.cluster)
        resource = yield from (session.resolve(kind) if is_needed else served(session, kind))
        if resource is None or resource.name in searches:
            continue
        owned_labels = []
        for one in owns:
            if (yield from is_kind(session, one.kind, resource)):
                owned_labels.append(one.labels)
        searches[resource.name] = _Search(kind, resource, labels, owned_labels or [""])
    return list(searches.values())


def _children(session: Session, search: _Search, owner: str) -> Steps[list[Entry]]:
    question = List(search.resource, split_key(session.key)[0] or None, owner=owner)
    try:
        return (yield from reading.list_entries(session, question))
    except NotFound:  # The kind has gone, and its objects with it.
        session.host.missing_kinds.add((session.cluster, search.kind))
        return []


def _listed(keep: Any) -> list[Any]:
    if isinstance(keep, dict | str) or not isinstance(keep, list | tuple | Iterable):
        raise ValueError(f"keep= takes a list of objects, not {shown(keep)}. Write keep=[obj].")
    return [obj for obj in keep if obj is not None]  # `get` returns None for a child to come.


def _keys_of(session: Session, keep: list[Any]) -> Steps[set[tuple[str, str]]]:
    """An object does not say which cluster it is from, so it keeps its namesakes in all."""
    keys = set()
    for obj in keep:
        manifest = to_manifest(obj)
        session.host.learn_kind(type(obj))
        kind, is_needed = spelling_in(manifest), not session.note_place
        if resource := (yield from session.resolve(kind) if is_needed else served(session, kind)):
            name, namespace = map(manifest["metadata"].get, ("name", "namespace"))
            keys.add((resource.name, reading.key_for(session, resource, name, namespace)))
    return keys


def _delete(session: Session, search: _Search, entry: Entry) -> Steps[bool]:
    """Only the very state that was judged is deleted. False if it is gone, or no longer ours."""
    resource = search.resource
    session.note_deletion()
    for _ in range(writing.ATTEMPTS):
        conditions = {"uid": entry.uid, "resourceVersion": writing.version_text(entry)}
        call = deleting.delete_call(resource, entry.key, conditions, "Background")
        response = yield from session.send(call)
        if response.status != 409:
            deleting.report_deletion(session, call, response, entry.identity_only())
            return response.ok
        latest = yield from reading.fetch_live(session, resource, entry.key)
        if latest is None or latest.uid != entry.uid or not search.finds(session, latest):
            return False
        if session.wanted.has(resource, latest.key):  # By another task of this run, meanwhile.
            return False
        entry = latest
    response.raise_for_status(call.request)
    return False


def _decoded(entry: Entry, kind: Kind) -> Any:
    try:
        return from_entry(entry, kind)
    except ValueError:  # It is deleted all the same, so the caller must hear of it.
        return hide_marks(entry.outline())
