"""`clusters`: the member clusters, as one run sees them."""

from reconciler.declared import ClusterSet
from reconciler.kube.http import NoAnswer
from reconciler.objects.selectors import labels_match
from reconciler.run.effects import Steps
from reconciler.run.session import Session
from reconciler.typed.conversion import selector_text
from reconciler.wire import Answer, RollCall
from reconciler.wire.members import MemberState, Roll

HOME = MemberState("", {}, (), "")


def roll_of(session: Session) -> Steps[Roll]:
    """It is asked once. Else `prune` could meet a member that the handler had skipped as down."""
    if session.roll is None or session.own_may_be_old:
        answer: Answer = yield from session.effects.perform(RollCall())
        if answer.roll is None:
            raise NoAnswer(answer.error or "The member clusters are not known.", sent=False)
        session.roll = answer.roll if session.own_may_be_old else session.roll or answer.roll
    return session.roll


def select(session: Session, clusters: ClusterSet, labels: object) -> Steps[list[MemberState]]:
    selector, roll = selector_text(labels), (yield from roll_of(session))
    is_real = session.host.has_every_object  # A unit test's members are in every set.
    if is_real and clusters not in roll.sets:
        raise ValueError(
            f"Nothing declares the clusters {clusters.name}. Pass them as clusters= to a Watch in "
            "owns= or reads=."
        )
    usable = (one for one in roll.members.values() if not one.is_hidden)
    chosen = (one for one in usable if clusters in one.sets or not is_real)
    # A member that refuses a write ends the handler's loop. On the retry, the others come first.
    failed_at = session.host.member_failures if session.attempt > 1 else {}
    return sorted(
        (one for one in chosen if labels_match(selector, one.labels)),
        key=lambda one: (bool(one.problem), failed_at.get(one.name, 0), one.name),
    )
