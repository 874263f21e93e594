"""`track`, `enqueue` and `set_namespaces`: a run's say in what runs next."""

from collections.abc import Hashable, Iterable
from typing import cast

import msgspec

from reconciler.declared import OWN_NAMESPACE
from reconciler.objects.entry import Entry, version_number
from reconciler.objects.filters import Filter, On, check_filter
from reconciler.objects.names import check_namespaces
from reconciler.objects.resource import cluster_prefix, object_key, split_cluster, split_key
from reconciler.objects.selectors import labels_match, parse_labels, selected_name
from reconciler.objects.values import Object, check_text
from reconciler.run.effects import Steps
from reconciler.run.operations.owned_kinds import is_kind
from reconciler.run.session import Session
from reconciler.typed.conversion import spelling_in, to_manifest
from reconciler.typed.spelling import check_path
from reconciler.wire import (
    Enqueue,
    Get,
    Read,
    SetNamespaces,
    Track,
    TrackList,
    Within,
)


def track(session: Session, obj: object, on: Filter) -> None:
    session.check_may_track("ctx.track")
    manifest = to_manifest(obj)
    checked, kind = check_filter(on), cast(Hashable, type(obj))
    for text in checked if isinstance(checked, tuple) else ():
        check_path(kind, text)
    track_manifest(session, manifest, checked)


def track_manifest(session: Session, manifest: Object, on: On) -> None:
    metadata = manifest["metadata"]
    if not (metadata.get("uid") and metadata.get("resourceVersion") and metadata.get("name")):
        raise ValueError(
            f"This {manifest['kind']} is not from the cluster, so it has no state yet. "
            "Pass what ctx.apply, ctx.create or ctx.get returned."
        )
    entry = Entry(
        object_key(metadata.get("namespace", ""), metadata["name"]),
        metadata["uid"],
        version_number(metadata["resourceVersion"]),
        metadata.get("generation", 0),
        bool(metadata.get("deletionTimestamp")),
        msgspec.json.encode(manifest),
    )
    session.tracked.objects.append(
        (cluster_prefix(session.cluster) + spelling_in(manifest), entry, on)
    )


def report_tracked(session: Session) -> Steps[None]:
    for spelling, entry, on in session.tracked.objects:
        cluster, spelling = split_cluster(spelling)
        resource = yield from session.in_cluster(cluster).resolve(spelling)
        # What the run itself did to the object afterwards must not wake it again.
        latest = session.writes.last_state_after(entry)
        track = Track.of(session.run, resource, latest, on)
        track.within = yield from _declared_watch(session, Get(resource, entry.key), latest)
        session.host.report(track)
    for question, entries, as_of in session.tracked.lists:
        versions = {one.key: session.writes.last_state_after(one).version for one in entries}
        within = yield from _declared_watch(session, question, None)
        session.host.report(TrackList(session.run, question, versions, as_of, within))


def _declared_watch(session: Session, question: Read, entry: Entry | None) -> Steps[Within]:
    """A narrower watch may be all that RBAC allows, and it is there already."""
    declaration = session.host.controllers.get(session.controller)
    watches = declaration.spec.watches if declaration else ()
    session = session.in_cluster(question.resource.cluster)
    is_get = isinstance(question, Get)
    namespace, name = (
        split_key(question.key) if isinstance(question, Get) else (question.namespace, "")
    )
    for watch in watches:
        if watch.metadata_only or not (watch.namespace or watch.labels or watch.fields):
            continue
        if entry:
            has_labels = labels_match(watch.labels, entry.labels())
        else:
            asked = "" if isinstance(question, Get) else question.labels
            has_labels = parse_labels(watch.labels) <= parse_labels(asked)
        pinned = session.host.own_namespace if watch.namespace == OWN_NAMESPACE else watch.namespace
        has_name = not watch.fields or (is_get and selected_name(watch.fields) == name)
        fits = has_labels and has_name and pinned in (None, namespace)
        if (
            fits
            and watch.in_members == bool(session.cluster)
            and (yield from is_kind(session, watch.kind, question.resource))
        ):
            return Within(pinned is not None, watch.labels, watch.fields)
    return Within()


def enqueue(session: Session, controller: str, key: str) -> Steps[bool]:
    session.check_may_act()
    if not (isinstance(controller, str) and isinstance(key, str) and key):
        raise ValueError("enqueue takes a controller's name and a key such as 'namespace/name'.")
    question = Enqueue(check_text("The name", controller), check_text("The key", key))
    return not (yield from session.ask(question)).is_elsewhere


def set_namespaces(session: Session, names: Iterable[str] | None) -> Steps[None]:
    session.check_may_act()
    yield from session.ask(SetNamespaces(None if names is None else check_namespaces(names)))
