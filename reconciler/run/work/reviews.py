"""One review, around its hook: an AdmissionReview or a ConversionReview in, and its answer out."""

import base64
import time
from collections.abc import Mapping
from typing import Any, cast

import msgspec

from reconciler import wire
from reconciler.declared import Operation
from reconciler.errors import Deny
from reconciler.kube.edits import edited, patch_between
from reconciler.log_once import LogOnce
from reconciler.objects.marks import hide_marks, marks_in, with_annotations
from reconciler.objects.resource import object_key
from reconciler.objects.values import Object
from reconciler.registration.exemptions import only_releases
from reconciler.run.declarations import Handler, Hook
from reconciler.run.effects import Steps
from reconciler.run.host import RunHost
from reconciler.run.review import Review, User
from reconciler.run.session import Session
from reconciler.run.work import failures
from reconciler.run.work.base import Calls, Execution, RunLater
from reconciler.typed.assignments import Assignments
from reconciler.typed.conversion import from_dict, to_builtins
from reconciler.typed.models import type_fields_of
from reconciler.typed.structs import Struct
from reconciler.wire import work

_failed_conversions = LogOnce(every=60)


class _UserInfo(msgspec.Struct):
    username: str = ""
    groups: list[str] | None = None


class _AdmissionRequest(msgspec.Struct, rename="camel"):
    uid: str
    operation: Operation
    name: str = ""
    namespace: str = ""
    user_info: _UserInfo = msgspec.field(default_factory=_UserInfo)
    object: Object | None = None
    old_object: Object | None = None
    dry_run: bool | None = None
    options: Object | None = None


class _ConversionRequest(msgspec.Struct):
    uid: str
    objects: list[Object]
    wanted: str = msgspec.field(name="desiredAPIVersion")


class _AdmissionBody(msgspec.Struct):
    request: _AdmissionRequest


class _ConversionBody(msgspec.Struct):
    request: _ConversionRequest


class _NoReview(Exception):
    pass


class _ReviewSession(Session):
    @property
    def log_fields(self) -> dict[str, str | int]:
        return {"hook": self.controller, "key": self.key}

    def check_may_act(self) -> None:
        raise ValueError(
            "A hook can only read, since its request may yet be refused, or be a dry run. "
            "Write from a controller."
        )

    def check_may_track(self, call: str) -> None:
        raise ValueError(
            f"A hook must answer now, and is never called again. Use {call} in a controller."
        )


class _Answering(Execution):
    def __init__(self, host: RunHost, name: str, run: wire.Run, function: Handler) -> None:
        super().__init__(run, _ReviewSession(host, run.id, name, "", 1, None), function)

    def _parsed(self, type_: Any) -> Any:
        assert isinstance(self.run.work, work.Webhook)
        try:
            return msgspec.json.decode(self.run.work.body, type=type_)
        except wire.UNDECODABLE:
            raise _NoReview("This is no review.") from None

    def _sendable(self, text: str) -> str:
        return self.session.secrets.masked(text).encode(errors="backslashreplace").decode()

    def _is_news(self, error: BaseException) -> bool:
        return True

    def _failed(self, error: BaseException) -> wire.Reviewed:
        if isinstance(error, _NoReview):
            return wire.Reviewed(self.run.id, 400, f"{error}\n".encode())
        if not self.is_interrupted and self._is_news(error):  # The dispatcher tells of a timeout.
            failures.log_error(self.session, error)
        return wire.Reviewed(self.run.id, 500)


class Admitting(_Answering):
    """Calls a hook with the request, and answers with its refusal or with its edits as a patch."""

    def __init__(self, host: RunHost, hook: Hook, finalizers: set[str], run: wire.Run) -> None:
        super().__init__(host, hook.spec.name, run, hook.handler)
        self._finalizers = finalizers
        self._hook = hook
        self._review: Review[Any] | None = None
        self._before: Any = None
        self._assignments: Assignments | None = None
        self._warnings: list[str] = []

    def prepare(self, run_later: RunLater) -> Steps[Calls]:
        yield from ()
        request = self._request = self._parsed(_AdmissionBody).request
        sent = request.old_object if request.operation == "DELETE" else request.object
        if sent is None:
            raise _NoReview("The review has no object.")
        self.session.key = object_key(request.namespace, request.name)
        self.session.is_dry_run = bool(request.dry_run)
        for one in (request.object, request.old_object) if sent.get("kind") == "Secret" else ():
            self.session.secrets.note(msgspec.json.encode(one))
        is_update = request.operation == "UPDATE" and not self._hook.spec.subresource
        if is_update and only_releases(sent, request.old_object or {}, self._finalizers):
            return []
        try:
            obj = self._decoded(sent)
        except ValueError as error:
            if request.operation == "DELETE":
                return []
            if self._hook.spec.failure_policy == "Fail":
                raise Deny(f"The object cannot be read: {error}.") from None
            self._warnings.append(f"The hook {self._hook.spec.name} was skipped: {error}.")
            return []
        try:
            old = request.old_object and self._decoded(request.old_object)
        except ValueError:
            old = None
        if self._hook.spec.type == "mutate":
            self._before = to_builtins(obj)
            if isinstance(obj, Struct):
                self._assignments = Assignments(obj, sent, self._before)
        self._review = Review(
            object=obj,
            old=old,
            operation=request.operation,
            # In the deletion of a collection, the request has no name.
            name=request.name or (sent.get("metadata") or {}).get("name", ""),
            namespace=request.namespace,
            user=User(request.user_info.username, request.user_info.groups or []),
            dry_run=bool(request.dry_run),
            options=request.options or {},
        )
        return [(self._hook.handler, self._review)]

    def conclude(self, results: list[Any], error: BaseException | None) -> Steps[wire.Reviewed]:
        yield from ()
        if self._assignments:
            self._assignments.close()
        if error is not None and not isinstance(error, Deny):
            return self._failed(error)
        response: Object = {"uid": self._request.uid, "allowed": error is None}
        try:
            if error is not None:
                response["status"] = {"code": 403, "message": self._sendable(str(error))}
            elif any(result is not None for result in results):
                raise ValueError(
                    f"The hook returned {type(results[0]).__name__}, but may return only None. "
                    "Raise Deny to refuse, and edit review.object to change it."
                )
            else:
                response |= self._patch()
        except Exception as bad_result:
            return self._failed(bad_result)
        if warnings := self._review.warnings if self._review else self._warnings:
            # The server drops a warning that has a line break.
            lines = (" ".join(self._sendable(text).split()) for text in warnings)
            response["warnings"] = list(lines)
        body = _enveloped("admission.k8s.io/v1", "AdmissionReview", response)
        return wire.Reviewed(self.run.id, 200, body, "denied" if error else "admitted")

    def _patch(self) -> Object:
        if self._review is None or self._before is None:
            return {}
        after = to_builtins(self._review.object)
        if not isinstance(after, dict):
            raise ValueError("review.object must stay an object. Edit it in place.")
        sent = self._request.object or {}
        result = edited(sent, self._before, after)
        if isinstance(result.get("metadata"), dict):
            result = with_annotations(result, marks_in(sent))
        if patch := list(patch_between(sent, result)):
            encoded = base64.b64encode(msgspec.json.encode(patch)).decode()
            return {"patchType": "JSONPatch", "patch": encoded}
        return {}

    def _decoded(self, sent: Object) -> Any:
        kind, own = self._hook.kind, hide_marks(msgspec.json.decode(msgspec.json.encode(sent)))
        # A subresource may bring another kind, such as a Scale.
        if isinstance(kind, str) or sent.get("kind") != _kind_of(kind):
            return own
        return from_dict(own, kind)


class Converting(_Answering):
    """Converts each object of the request. `versions` has them by group and kind."""

    def __init__(
        self, host: RunHost, versions: Mapping[tuple[str, str], Any], run: wire.Run
    ) -> None:
        super().__init__(host, "conversion", run, cast(Handler, Converting._convert))
        self._versions = versions

    def prepare(self, run_later: RunLater) -> Steps[Calls]:
        yield from ()
        self._request = self._parsed(_ConversionBody).request
        return [(self._convert, obj) for obj in self._request.objects]

    def conclude(self, results: list[Any], error: BaseException | None) -> Steps[wire.Reviewed]:
        yield from ()
        response: Object = {"convertedObjects": results, "result": {"status": "Success"}}
        if error is not None:
            if (failed := self._failed(error)).status == 400:
                return failed
            # Whoever reads the object sees this, and needs to know which one is at fault.
            message = f"{self.session.key}: {failures.public_summary(self.session, error)}"
            response = {"result": {"status": "Failure", "message": self._sendable(message)}}
        response["uid"] = self._request.uid
        body = _enveloped("apiextensions.k8s.io/v1", "ConversionReview", response)
        return wire.Reviewed(self.run.id, 200, body, "failed" if error else "admitted")

    def _is_news(self, error: BaseException) -> bool:
        """The server asks again many times a second for an object that fails."""
        return _failed_conversions.is_due(
            (self.session.key, type(error).__name__), time.monotonic()
        )

    def _convert(self, obj: Object, context: object) -> Object:
        group, _, wanted = self._request.wanted.partition("/")
        metadata = obj.get("metadata") or {}  # During an apply, any part may be absent.
        versions = self._versions.get((group, str(obj.get("kind"))))
        if not (versions and isinstance(metadata, dict) and type(obj.get("apiVersion")) is str):
            raise _NoReview("This operator does not convert that kind.")
        self.session.key = object_key(metadata.get("namespace", ""), metadata.get("name", ""))
        converted: Object = versions.convert(obj, wanted)
        return converted


def _kind_of(cls: Any) -> str:
    return str(cls.kind if hasattr(cls, "_definition") else type_fields_of(cls)["kind"])


def _enveloped(api_version: str, kind: str, response: Object) -> bytes:
    return msgspec.json.encode({"apiVersion": api_version, "kind": kind, "response": response})
