"""`apply`: server-side apply that takes over nothing unasked, and is sent only when needed."""

from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from reconciler.errors import ApiError
from reconciler.kube.apply_body import APPLY_PATCH, encode_apply
from reconciler.kube.http import Response, error_from
from reconciler.kube.patches import MERGE_PATCH
from reconciler.kube.wire_forms import for_writing
from reconciler.objects.differences import without_bookkeeping
from reconciler.objects.entry import Entry, version_number
from reconciler.objects.marks import hide_marks, with_annotations
from reconciler.objects.paths import path
from reconciler.objects.resource import ResourceType, split_key
from reconciler.objects.values import Object, check_text
from reconciler.run.effects import Call, SkippedApply, Steps, Verb
from reconciler.run.operations import appliers, children, ownership, recreating, writing
from reconciler.run.operations.apply_errors import (
    refuse_field_in_the_way,
    refuse_ignored_status,
    refuse_second_controller,
)
from reconciler.run.operations.fighting import note_making, send_watchfully
from reconciler.run.operations.managed_fields import fields_applied_by, has_field, is_applied
from reconciler.run.operations.reading import fetch_live, key_for, resolve_answer
from reconciler.run.operations.writing import ATTEMPTS, version_text
from reconciler.run.session import Session, parser_for
from reconciler.typed.conversion import like, spelling_in, to_manifest
from reconciler.wire import Get, Unchanged

M = TypeVar("M")

# No object has this version. The server ignores it on creating and refuses it on updating.
_ONLY_IF_ABSENT = "1"
_SCALE = {"apiVersion": "autoscaling/v1", "kind": "Scale"}


def apply(
    session: Session,
    obj: M,
    owned: bool,
    adopt: bool,
    force: bool,
    field_manager: str | None,
    subresource: str | None,
    recreate: recreating.Recreate,
) -> Steps[M]:
    options = session.controller, session.key, session.own and session.own.uid
    plain = yield from _plain_apply(
        session, obj, (*options, owned, force, field_manager, subresource, recreate)
    )
    if plain:
        answer = yield from session.ask(Get(plain.resource, plain.key))
        if answer.entries and plain.digest in answer.entries[0].applied:
            found = yield from session.found(plain.resource, answer.entries[0])
            session.want(plain.resource, plain.key)
            yield from session.effects.perform(SkippedApply(plain.resource, plain.key))
            return like(obj, found)
    manifest = to_manifest(obj)
    metadata = manifest["metadata"]
    metadata.pop("managedFields", None)
    resource, key = yield from writing.locate(session, obj, manifest)
    session.want(resource, key)
    subresource = check_text("subresource=", subresource) if subresource else ""
    if subresource == "scale":
        manifest |= _SCALE  # The object's kind gives the URL, but that URL takes only a Scale.
    is_own = key == session.key and (yield from ownership.is_own_object(session, resource, key))
    owning = owned and session.own is not None and not is_own and not subresource
    if owning:
        yield from ownership.set_owner(session, resource, split_key(key)[0], metadata)
    if recreate is not False:
        is_child = children.is_child(session, manifest) and not subresource
        recreating.check_option(recreate, resource, is_child)
    if is_own and session.own:
        refuse_ignored_status(resource, manifest, subresource)
        metadata["uid"] = session.own.uid  # Else an apply would bring it back from deletion.
    manager = (
        check_text("field_manager=", field_manager) if field_manager else session.host.operator_name
    )
    query = {"fieldManager": manager, "force": "true"} if force else {"fieldManager": manager}
    if plain:
        digest = plain.digest
    else:
        url = resource.path(*split_key(key), subresource)
        digest = writing.digest_of(url, query, manifest, session.controller)
        answer = yield from session.ask(Get(resource, key))
    cached = None if answer.live else (yield from resolve_answer(session, resource, key, answer))
    if cached and digest in cached.applied and _may_skip(metadata.get("resourceVersion"), cached):
        yield from session.effects.perform(SkippedApply(resource, key))
        return like(obj, cached)
    write = _Apply(
        session,
        resource,
        key,
        for_writing(hide_marks(manifest)),
        subresource,
        query,
        digest,
        owning=owning,
        adopt=adopt,
        recreate=recreate,
        replicas_at=_replicas_path(resource, obj) if not subresource else (),
        current=cached,
        is_known=not answer.live,
    )
    if answer.live and (owning or "uid" in metadata):
        write.learn((yield from resolve_answer(session, resource, key, answer)))
    return like(obj, (yield from write.carry_out()))


class _PlainApply(NamedTuple):
    resource: ResourceType
    key: str
    digest: int


def _plain_apply(
    session: Session, obj: Any, options: tuple[object, ...]
) -> Steps[_PlainApply | None]:
    """Most applies repeat an earlier one. For a dict of plain values, its digest can tell so.

    That spares the checked copy, which is most of a run's cost. An apply that has left its digest
    on an object has passed those checks.
    """
    if type(obj) is not dict or session.own_is_gone:
        return None
    match obj:
        case {"apiVersion": str(), "kind": str(), "metadata": {"name": str(name)} as metadata}:
            namespace = metadata.get("namespace", "")
        case _:
            return None
    if "resourceVersion" in metadata or not (type(name) is type(namespace) is str):
        return None
    try:
        digest = writing.digest_of(options, obj)
    except (TypeError, ValueError, RecursionError, OverflowError):
        return None
    if not (name and obj["apiVersion"] and obj["kind"]):
        return None
    session.check_writable()
    resource = yield from session.resolve(spelling_in(obj))
    return _PlainApply(resource, key_for(session, resource, name, namespace), digest)


@dataclass
class _Apply:
    """One apply that the cache could not answer, and what is known of its object so far."""

    session: Session
    resource: ResourceType
    key: str
    manifest: Object
    subresource: str
    query: dict[str, str]
    digest: int
    owning: bool
    adopt: bool
    recreate: recreating.Recreate
    replicas_at: tuple[str, ...]  # The field that an autoscaler writes, if the kind has one.
    current: Entry | None
    is_known: bool  # If it is, a `current` of None means that there is no such object.
    is_fresh: bool = False  # `current` was read from the server, with its `managedFields`.

    def learn(self, current: Entry | None) -> None:
        self.current, self.is_known, self.is_fresh = current, True, True

    def carry_out(self) -> Steps[Entry | bytes]:
        session, resource, metadata = self.session, self.resource, self.manifest["metadata"]
        if not self.subresource and children.is_child(session, self.manifest):
            yield from children.add_owned_labels(session, resource, metadata)
        if not self.is_fresh and self._needs_a_look(metadata.get("resourceVersion")):
            yield from self._look()
        for attempts_left in reversed(range(ATTEMPTS)):
            pinned = metadata.get("resourceVersion")
            yield from self._check_identity()
            current, sent = self.current, (yield from self._completed())
            manager = self.query["fieldManager"]
            if (
                current
                and _may_skip(pinned, current)
                and is_applied(sent, current, manager, self.subresource)
            ):
                news = Unchanged(session.run, resource, self.key, current.version, self.digest)
                yield from session.effects.perform(SkippedApply(resource, self.key, news))
                return current
            expected = pinned
            if self.is_known and not pinned:
                expected = version_text(current) if current else _ONLY_IF_ABSENT
                sent = sent | {"metadata": sent["metadata"] | {"resourceVersion": expected}}
            sent = yield from ownership.without_deleted_owners(session, resource, current, sent)
            call = self._call("apply", self.query, encode_apply(sent), APPLY_PATCH)
            response = yield from (
                send_watchfully(session, call, self._wish(), expected)
                if current
                else session.send(call)
            )
            if self.recreate and attempts_left and (yield from self._makes_room(sent, response)):
                continue
            if not (writing.is_outdated(response) and self.is_known and attempts_left) or pinned:
                break
            yield from self._look()
        yield from self._raise_if_refused(call, response)
        if response.status == 201:
            note_making(session, call, self._wish())
        base = 0 if response.status == 201 else version_number(expected) if expected else None
        result = writing.report_result(
            session, resource, response, base, self.subresource, (self.digest,), sent
        )
        return result or response.body

    def _wish(self) -> int:
        """An edited copy of the stored object names a new version each time, for one wish."""
        if "resourceVersion" not in self.manifest["metadata"]:
            return self.digest
        return writing.digest_of(without_bookkeeping(self.manifest) | {"status": None})

    def _makes_room(self, sent: Object, response: Response) -> Steps[bool]:
        """Whether the refusal was one that `recreate=` answers, so that it is worth another try."""
        if not recreating.could_help(self.resource, response):
            return False
        if not self.is_known:
            yield from self._look()
        session, current = self.session, self.current
        if not (current and ownership.is_controller(session, current)):
            return False
        self.learn(
            (yield from recreating.make_room(session, self.resource, current, sent, self.recreate))
        )
        if self.current is None:
            for name in ("uid", "resourceVersion"):  # The manifest may be an edited copy.
                self.manifest["metadata"].pop(name, None)
        return True

    def _call(self, verb: Verb, query: dict[str, str], body: bytes, content_type: str) -> Call:
        options = {"query": query, "body": body, "content_type": content_type, "repeatable": True}
        return Call.of(verb, self.resource, self.key, self.subresource, **options)

    @property
    def _shares_manager(self) -> bool:
        """Whether every key of the operator applies under this field manager."""
        is_default = self.query["fieldManager"] == self.session.host.operator_name
        return is_default and self.subresource in ("", "status")

    def _needs_a_look(self, pinned: str | None) -> bool:
        current = self.current
        names_owners = not self.subresource and self.manifest["metadata"].get("ownerReferences")
        if not self.is_known:
            return bool(names_owners or self._shares_manager or self._omits_replicas())
        # Which owners it has must be known for the very version that is written.
        if names_owners and pinned and not (current and version_text(current) == pinned):
            return True
        if current is None or current.managed_fields():
            return False
        if self._shares_manager and appliers.other_applier(self.session, current, self.subresource):
            return True
        return self._omits_replicas() and self._replicas_of(current) not in (None, 0, 1)

    def _look(self) -> Steps[None]:
        try:
            self.learn((yield from fetch_live(self.session, self.resource, self.key)))
            return
        except ApiError as error:
            if error.status != 403:
                raise
        # An operator that may only write sees the object in the answer to an empty dry run.
        call = self._call("patch", {"dryRun": "All"}, b"{}", MERGE_PATCH)
        response: Response = yield from self.session.effects.perform(call)
        parser = parser_for(self.resource, self.session.host.operator_name)
        if response.ok or response.status == 404:
            self.learn(parser.object(response.body) if response.ok else None)
        else:
            self.is_known = False

    def _check_identity(self) -> Steps[None]:
        """Raises unless this is the object that the handler means, and may write."""
        session, resource, current = self.session, self.resource, self.current
        problem = writing.identity_error(
            resource, self.key, current, self.manifest["metadata"].get("uid")
        )
        is_foreign = bool(current and self.owning and not ownership.is_controller(session, current))
        if (problem or (is_foreign and not self.adopt)) and not self.is_fresh:
            self.learn((yield from fetch_live(session, resource, self.key)))
            yield from self._check_identity()
        elif problem:
            raise problem
        elif current and is_foreign:
            yield from ownership.check_takeover(session, resource, current, self.adopt)

    def _completed(self) -> Steps[Object]:
        """The manifest with what the runtime adds, which depends on the stored object."""
        session, current, manifest = self.session, self.current, self.manifest
        if not self.subresource and children.is_child(session, manifest):
            if current is None:
                children.check_may_be_made(session, self.resource)
            manifest = with_annotations(manifest, children.maker_mark(session, current))
            manifest = yield from ownership.as_stored(session, self.resource, self.key, manifest)
        if current and self._omits_replicas() and self._replicas_of(current):
            # To give the field up would reset it. So we hold it until someone else writes it.
            # A 0 is not held, since no autoscaler would ever raise it.
            owned = fields_applied_by(current, self.query["fieldManager"], "")
            if has_field(owned, self.replicas_at):
                manifest = _with_value(manifest, self.replicas_at, self._replicas_of(current))
        if self._shares_manager:
            return (
                yield from appliers.with_applier(
                    session, self.resource, current, manifest, self.subresource
                )
            )
        return manifest

    def _omits_replicas(self) -> bool:
        value: Any = self.manifest
        for name in self.replicas_at:
            value = value.get(name) if isinstance(value, dict) else value
        return value is None

    def _replicas_of(self, entry: Entry) -> Any:
        return next(iter(entry.values(path(".".join(self.replicas_at)))), None)

    def _raise_if_refused(self, call: Call, response: Response) -> Steps[None]:
        if response.status == 422:
            if not self.is_known:
                yield from self._look()
            if self.current:
                refuse_second_controller(self.resource, self.current, response)
                refuse_field_in_the_way(self.manifest, self.current, call.request, response)
                is_child = self.owning and ownership.is_controller(self.session, self.current)
                if (
                    is_child
                    and not self.recreate
                    and recreating.could_help(self.resource, response)
                ):
                    raise recreating.with_advice(error_from(call.request, response))
        writing.raise_if_refused(call, response)


def _may_skip(pinned: str | None, current: Entry) -> bool:
    """An apply that moved the object past the version that it names would now be refused."""
    return not pinned or pinned == version_text(current)


def _replicas_path(resource: ResourceType, obj: object) -> tuple[str, ...]:
    if not resource.has_scale:
        return ()
    scale = getattr(getattr(obj, "_definition", None), "scale", None)
    return tuple(scale.spec_path.lstrip(".").split(".")) if scale else ("spec", "replicas")


def _with_value(fields: Object | None, names: tuple[str, ...], value: Any) -> Object:
    first, fields = names[0], fields or {}
    return fields | {
        first: _with_value(fields.get(first), names[1:], value) if names[1:] else value
    }
