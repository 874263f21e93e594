"""`wait_for`: going on to a later stage only once the earlier ones are ready."""

from collections.abc import Sequence

from reconciler.errors import Permanent, Waiting
from reconciler.objects.values import Object
from reconciler.run.operations.waking import track_manifest
from reconciler.run.session import Session
from reconciler.text import some
from reconciler.typed.conversion import to_manifest
from reconciler.workloads.readiness import SECONDS_TO_SCHEDULE, fails_with_time, readiness_of


def wait_for(session: Session, objects: Sequence[object]) -> None:
    session.check_may_track("ctx.wait_for")
    if any(isinstance(obj, list | tuple) for obj in objects):
        raise ValueError("wait_for takes each object by itself. Write ctx.wait_for(*objects).")
    found: dict[str, list[str]] = {"Ready": [], "Progressing": [], "Failed": []}
    manifests = [to_manifest(obj) for obj in objects if obj is not None]
    for manifest in manifests:
        track_manifest(session, manifest, "any")  # Also if it is ready, since that may end.
        state, message = readiness_of(manifest)
        found[state].append(f"{name_of(manifest)} {message}")
    if any(obj is None for obj in objects):
        found["Progressing"].append(_track_missing(session))
    if found["Failed"] or found["Progressing"]:
        session.wanted.has_waited = True
    if found["Failed"]:
        raise Permanent(f"{some(found['Failed'])}.")
    if found["Progressing"]:
        after = SECONDS_TO_SCHEDULE if any(map(fails_with_time, manifests)) else None
        raise Waiting(f"{some(found['Progressing'])}.", after=after)


def name_of(manifest: Object) -> str:
    return f"{manifest['kind']} {manifest['metadata']['name']}"


def _track_missing(session: Session) -> str:
    """None does not say which object is missing, so any that the run did not find wakes the key."""
    missing = list(session.tracked.missing)
    if not missing:
        raise ValueError("wait_for was given None. Pass what ctx.apply or ctx.get returned.")
    session.tracked.lists += [(question, [], 0) for question in missing]
    names = [f"{one.resource.kind} {one.key}" for one in missing]
    return f"{some(names)} {'do' if names[1:] else 'does'} not exist"
