"""`track`, `enqueue` and `set_namespaces`: a run's say in what runs next."""

from collections.abc import Hashable, Iterable
from typing import cast

import msgspec

from reconciler.objects.entry import Entry, version_number
from reconciler.objects.filters import Filter, check_filter
from reconciler.objects.names import check_namespaces
from reconciler.objects.resource import object_key
from reconciler.objects.values import check_text
from reconciler.run.effects import Steps
from reconciler.run.session import Session
from reconciler.typed.conversion import spelling_in, to_manifest
from reconciler.typed.spelling import check_path
from reconciler.wire import Enqueue, SetNamespaces, Track


def track(session: Session, obj: object, on: Filter) -> None:
    session.check_may_track()
    manifest = to_manifest(obj)
    metadata = manifest["metadata"]
    if not (metadata.get("uid") and metadata.get("resourceVersion") and metadata.get("name")):
        raise ValueError(
            f"This {manifest['kind']} is not from the cluster, so it has no state to track. "
            "Track what ctx.apply, ctx.create or ctx.get returned."
        )
    entry = Entry(
        object_key(metadata.get("namespace", ""), metadata["name"]),
        metadata["uid"],
        version_number(metadata["resourceVersion"]),
        metadata.get("generation", 0),
        bool(metadata.get("deletionTimestamp")),
        msgspec.json.encode(manifest),
    )
    checked, kind = check_filter(on), cast(Hashable, type(obj))
    for text in checked if isinstance(checked, tuple) else ():
        check_path(kind, text)
    session.tracked.append((spelling_in(manifest), entry, checked))


def report_tracked(session: Session) -> Steps[None]:
    for spelling, entry, on in session.tracked:
        resource = yield from session.resolve(spelling)
        # What the run itself did to the object afterwards must not wake it again.
        latest = session.writes.last_state_after(entry)
        session.host.report(Track.of(session.run, resource, latest, on))


def enqueue(session: Session, controller: str, key: str) -> Steps[bool]:
    session.check_may_act()
    if not (isinstance(controller, str) and isinstance(key, str) and key):
        raise ValueError("enqueue takes a controller's name and a key such as 'namespace/name'.")
    question = Enqueue(check_text("The name", controller), check_text("The key", key))
    return not (yield from session.ask(question)).is_elsewhere


def set_namespaces(session: Session, names: Iterable[str] | None) -> Steps[None]:
    session.check_may_act()
    yield from session.ask(SetNamespaces(None if names is None else check_namespaces(names)))
