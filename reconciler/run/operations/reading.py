"""`get`, `list` and `children`: from the dispatcher's cache, or live where it cannot answer."""

import gc
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from reconciler.declared import ALL_NAMESPACES, OWN_NAMESPACE
from reconciler.errors import Undecodable
from reconciler.kube.http import Request, Response
from reconciler.kube.listwatch import Pager
from reconciler.objects.entry import Entry, version_number
from reconciler.objects.marks import OWNER_UID
from reconciler.objects.names import check_namespace
from reconciler.objects.paths import canonical, path
from reconciler.objects.query import matches
from reconciler.objects.remote_children import ChildPlace, record_of
from reconciler.objects.resource import ResourceType, check_segment, object_key, split_key
from reconciler.objects.selectors import name_selector
from reconciler.objects.values import check_text, shown
from reconciler.run.effects import Call, Steps
from reconciler.run.session import Session, parser_for
from reconciler.typed.conversion import Kind, from_entry, selector_text, spelling_of, to_builtins
from reconciler.typed.spelling import check_path
from reconciler.wire import Answer, Get, List, Missed, Saw

MANY_OBJECTS = 200


def get(session: Session, kind: Kind, name: str, namespace: str | None, live: bool) -> Steps[Any]:
    if session.optional_kinds and (yield from _is_absent(session, kind)):
        return None
    resource = yield from session.resolve(kind)
    key = key_for(session, resource, name, namespace)
    session.want(resource, key)
    entry = yield from (fetch_live if live else fetch)(session, resource, key)
    if entry is None:
        session.note_missing(Get(resource, key))
        return None
    if key == session.key and (yield from session.is_own(resource, entry)):
        session.seen = entry
    return _decoded(resource, entry, kind)


def list_(
    session: Session,
    kind: Kind,
    namespace: str | None,
    labels: object,
    where: Mapping[str, Any] | None,
    live: bool,
    track: bool,
) -> Steps[list[Any]]:
    if track:
        session.check_may_track("track=True")
    if session.optional_kinds and (yield from _is_absent(session, kind)):
        return []
    resource = yield from session.resolve(kind)
    namespace = _spelled_out(session, namespace)
    namespace = check_namespace(namespace) if namespace not in (None, "") else None
    selector = selector_text(labels)
    if not isinstance(where, Mapping | None):
        raise ValueError(f"where= takes a dict of paths and values, not {shown(where)}.")
    terms = []
    for text, value in (where or {}).items():
        if value is None:
            raise ValueError(f"where= cannot look for a missing {text}. Filter the list yourself.")
        field = path(check_text("A path in where=", text)).text
        check_path(kind, field)
        plain = to_builtins(value)
        is_whole = type(plain) is float and plain.is_integer()  # The server stores 2.0 as 2.
        terms.append((field, canonical(int(plain) if is_whole else plain)))
    question = List(resource, namespace, selector, tuple(terms), live=bool(live))
    session.listed.add(resource.id)
    entries, as_of = yield from _list_as_of(session, question)
    if track:
        session.tracked.lists.append((replace(question, live=False), entries, as_of))
    return _decoded_list(session, kind, question, entries)


def children(session: Session, kind: Kind) -> Steps[list[Any]]:
    if session.own is None:
        raise ValueError("This run has no object of its own, so it has no children. Use ctx.list.")
    if session.optional_kinds and (yield from _is_absent(session, kind)):
        return []
    resource = yield from session.resolve(kind)
    question = List(resource, split_key(session.key)[0] or None, owner=session.own.uid)
    is_near = session.cluster == session.own_cluster
    entries = (yield from list_entries(session, question)) if is_near else []
    if session.note_place:
        for place in remote_places(session):
            is_here = place.cluster_from(session.own_cluster) == session.cluster
            if is_here and place.resource == resource.name:
                entries = entries + (yield from remote_children(session, resource, place.namespace))
    return _decoded_list(session, kind, question, entries)


def remote_places(session: Session) -> list[ChildPlace]:
    record = record_of(session.own, session.host.operator_name) if session.own else {}
    return record.get(session.controller, [])


def remote_children(
    session: Session, resource: ResourceType, namespace: str, *, live: bool = False
) -> Steps[list[Entry]]:
    assert session.own is not None
    uid = session.own.uid
    return list_entries(
        session, List(resource, namespace or None, f"{OWNER_UID}={uid}", (), uid, live)
    )


def _is_absent(session: Session, kind: Kind) -> Steps[bool]:
    """An optional kind that is not installed simply has no objects."""
    return spelling_of(kind) in session.optional_kinds and not (yield from session.serves(kind))


def key_for(session: Session, resource: ResourceType, name: object, namespace: str | None) -> str:
    if not name:
        raise ValueError(f"This {resource.kind} has no name. Set metadata.name.")
    name = check_text(f"The name of a {resource.kind}", name)
    if not resource.namespaced:
        namespace = ""
    elif not (namespace := _spelled_out(session, namespace) or split_key(session.key)[0]):
        raise ValueError(
            f"{resource.kind} {name} needs a namespace, and the key {session.key} has none "
            "to lend. Name the namespace."
        )
    namespace = check_text("A namespace", namespace)
    check_segment(namespace)
    check_segment(name)
    return object_key(namespace, name)


def fetch(session: Session, resource: ResourceType, key: str) -> Steps[Entry | None]:
    answer = yield from session.ask(Get(resource, key))
    return (yield from resolve_answer(session, resource, key, answer))


def resolve_answer(
    session: Session, resource: ResourceType, key: str, answer: Answer
) -> Steps[Entry | None]:
    if not answer.live:
        return (yield from session.found(resource, answer.entries[0])) if answer.entries else None
    if answer.needs_list:
        return (yield from fetch_by_listing(session, resource, key))
    return (yield from fetch_live(session, resource, key))


def fetch_live(session: Session, resource: ResourceType, key: str) -> Steps[Entry | None]:
    call = Call.of("get", resource, key)
    response: Response = yield from session.effects.perform(call)
    if response.status == 404:
        session.host.report(Missed(session.run, resource, key))
        return None
    response.raise_for_status(call.request)
    entry = parser_for(resource, session.host.operator_name).object(response.body)
    session.host.report(Saw(session.run, resource, entry.version))
    return (yield from session.found(resource, entry))


def fetch_by_listing(
    session: Session, resource: ResourceType, key: str, labels: str = "", fields: str = ""
) -> Steps[Entry | None]:
    """Unlike a get, a list says as of which version an object is missing or unchanged."""
    namespace, name = split_key(key)
    fields = ",".join(filter(None, (name_selector(name), fields)))
    entries, version = yield from _list_live(session, resource, namespace, labels, fields)
    seen = entries[0].version if entries else version
    session.host.report(Saw(session.run, resource, seen, version))
    return (yield from session.found(resource, entries[0])) if entries else None


def _decoded(resource: ResourceType, entry: Entry, kind: Kind) -> Any:
    try:
        return from_entry(entry, kind)
    except ValueError as error:
        raise Undecodable(f"{resource.kind} {entry.key} cannot be read: {error}.") from None


def _spelled_out(session: Session, namespace: str | None) -> str | None:
    return session.host.own_namespace if namespace == OWN_NAMESPACE else namespace


def list_entries(session: Session, question: List) -> Steps[list[Entry]]:
    return (yield from _list_as_of(session, question))[0]


def _list_as_of(session: Session, question: List) -> Steps[tuple[list[Entry], int]]:
    """With the list's version, if the whole answer is one live list."""
    resource, version = question.resource, 0
    answer = yield from session.ask(question)
    entries = answer.entries
    if answer.is_partial:
        session.wanted.incomplete_since = "it listed objects while no namespace was watched"
    for namespace in answer.live:
        listed, version = yield from _list_live(session, resource, namespace, question.labels, "")
        listed = [one for one in listed if matches(one, "", question.where, question.owner)]
        newest = max((entry.version for entry in listed), default=0)
        session.host.report(Saw(session.run, resource, newest, version))
        entries = entries + listed
    if answer.live:
        entries.sort(key=lambda entry: entry.key)
    return entries, version if answer.live == [question.namespace or ALL_NAMESPACES] else 0


def _decoded_list(session: Session, kind: Kind, question: List, entries: list[Entry]) -> list[Any]:
    resource = question.resource
    if resource.name == "secrets":
        for entry in entries:
            session.secrets.note(entry.json())
    found = []
    # Python's garbage collector would scan the growing list again and again. JSON has no cycles.
    pausing = len(entries) > MANY_OBJECTS and gc.isenabled()
    try:
        if pausing:
            gc.disable()
        if question.owner:  # A child that was left out would be made a second time.
            return [_decoded(resource, entry, kind) for entry in entries]
        for entry in entries:
            try:
                found.append(from_entry(entry, kind))
            except ValueError as error:
                session.wanted.incomplete_since = "one of its lists left out an object"
                message = "The list leaves out %s %s: %s."
                session.log.warning(message, resource.kind, entry.key, error)
    finally:
        if pausing:
            gc.enable()
    return found


def _list_live(
    session: Session, resource: ResourceType, namespace: str, labels: str, fields: str
) -> Steps[tuple[list[Entry], int]]:
    selectors = {"labelSelector": labels, "fieldSelector": fields}
    query = {name: value for name, value in selectors.items() if value}
    pager = Pager(Request("GET", resource.path(namespace), query, timeout=60))
    parser = parser_for(resource, session.host.operator_name if fields else "")
    entries: list[Entry] = []
    while True:
        call = Call("list", resource, object_key(namespace, ""), "", pager.request)
        response: Response = yield from session.effects.perform(call)
        if pager.accepts(response):
            page = parser.page(response.body)
            entries += page.entries
            if not pager.turn_to(page.next):
                return entries, version_number(page.resource_version)
        elif response.status == 410:
            entries = []
