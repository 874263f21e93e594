"""What a child carries besides its owner: who made it, and the labels that `owns` selects."""

from reconciler.errors import Ending
from reconciler.objects.entry import Entry
from reconciler.objects.marks import MADE_BY
from reconciler.objects.resource import ResourceType
from reconciler.objects.selectors import labels_match, parse_labels
from reconciler.objects.values import Object
from reconciler.run.effects import Steps
from reconciler.run.operations import ownership
from reconciler.run.operations.owned_kinds import is_kind, owned_here
from reconciler.run.session import Session


def is_child(session: Session, manifest: Object) -> bool:
    """Whether it names the handler's object as its controller, whoever wrote that reference."""
    references = manifest["metadata"].get("ownerReferences", ())
    owners = (one.get("uid") for one in references if type(one) is dict and one.get("controller"))
    return session.own is not None and session.own.uid in owners


def is_made_here(session: Session, child: Entry) -> bool:
    annotations = child.annotations()
    if annotations.get(session.host.operator_name + MADE_BY) == session.controller:
        return True
    # The children that a unit test gives to a fake context have no mark.
    return not (session.host.has_every_object or any(it.endswith(MADE_BY) for it in annotations))


def maker_mark(session: Session, current: Entry | None) -> dict[str, str]:
    """The mark for a write of this child. Its first maker keeps it, so the mark never flips."""
    name = session.host.operator_name + MADE_BY
    is_ours = current is not None and ownership.is_controller(session, current)
    annotations = current.annotations() if current and is_ours else {}
    if name not in annotations and any(one.endswith(MADE_BY) for one in annotations):
        return {}  # Another operator made it.
    maker = annotations.get(name, "")
    return {name: maker if maker in session.host.controllers else session.controller}


def check_may_be_made(session: Session, resource: ResourceType) -> None:
    """In a foreground deletion the collector deletes each new child, and waits for it."""
    own = session.own
    if own and own.deleting and "foregroundDeletion" in own.finalizers():
        message = (
            f"{session.key} is being deleted with its children, so it gets no new {resource.kind}"
        )
        raise Ending(409, "OwnerTerminating", message)


def add_owned_labels(session: Session, resource: ResourceType, metadata: Object) -> Steps[None]:
    """A child that `owns` does not select would wake nothing, and be made again and again."""
    owns = owned_here(session)
    if not any(one.labels for one in owns):
        return
    selectors = []
    for one in owns:
        if (yield from is_kind(session, one.kind, resource)):
            selectors.append(one.labels)
    given = metadata.get("labels") or {}
    if not (selectors and type(given) is dict) or any(labels_match(it, given) for it in selectors):
        return
    needed = (one for one in parse_labels(selectors[0]) if one.operator == "in")
    labels = {one.label: min(one.values) for one in needed if len(one.values) == 1} | given
    if len(set(selectors)) > 1 or not labels_match(selectors[0], labels):
        raise ValueError(
            f"This {resource.kind} lacks the labels that owns= selects: {' or '.join(selectors)}. "
            "Give it those labels."
        )
    metadata["labels"] = labels
