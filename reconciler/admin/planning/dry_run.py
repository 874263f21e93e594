"""The cluster as one planned run sees it: the real one, under what the run would have written.

Every request of a plan passes `DryRun.send`, and the only writes that leave it are in `_try`.
"""

import uuid
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec.structs import replace

from reconciler.kube.apply_body import APPLY_PATCH, as_json, encode_apply
from reconciler.kube.http import Request, Response
from reconciler.kube.patches import JSON_PATCH, MERGE_PATCH
from reconciler.kube.redact import SecretValues
from reconciler.objects.selectors import labels_match, selected_name
from reconciler.objects.urls import Locator, locator_of
from reconciler.objects.values import Object
from reconciler.testing.fake.patches import edited, merged

_NO_DRY_RUN = ("exec", "attach", "portforward", "proxy")
_STAMPS = ("uid", "resourceVersion", "managedFields", "generation", "creationTimestamp")
_NEW_VERSION = "2"  # The server gives a new object none in a dry run.


@dataclass
class Planned:
    """One object that the run would write."""

    stored: Object | None
    result: Object | None
    is_replaced: bool = False  # The run would delete it, and then make it again.
    is_untried: bool = False  # The server could not try it, so it is as the handler gave it.
    given: Object | None = None  # For a new object, the sum of what the handler has sent.
    applier: str | None = None  # Set while all its writes were applies of this manager.


def check_has_dry_run(url: str) -> None:
    at = locator_of(url)
    if at and (what := at.subresource.partition("/")[0]) in _NO_DRY_RUN:
        raise ValueError(f"A plan refuses {what}, which has no dry run. Check ctx.dry_run first.")


class DryRun:
    def __init__(self, send: Callable[[Request], Response], secrets: SecretValues) -> None:
        self.objects: dict[Locator, Planned] = {}
        self.calls: list[Locator] = []  # Writes that leave no object to show, such as an eviction.
        self._send, self._secrets = send, secrets

    def send(self, request: Request) -> Response:
        check_has_dry_run(request.path)
        at = locator_of(request.path)
        if request.method == "GET":
            return self._read(at, request)
        if at is None:
            raise ValueError(f"A plan refuses to write {request.path}. Check ctx.dry_run first.")
        if "dryRun" in request.query:  # It would be a dry run outside a plan too.
            return self._try(request)
        if at.subresource not in ("", "status", "scale") or not (
            at.name or request.method == "POST"
        ):
            response = self._try(request)
            self.calls += [at] * response.ok
            return response
        body = _decoded(request.body)
        if not at.name and isinstance(body, dict):
            at = at._replace(name=(body.get("metadata") or {}).get("name") or "")
        place = at._replace(subresource="") if at.subresource == "status" else at
        if planned := self.objects.get(place):
            return self._write_again(at, request, body, planned)
        return self._write(place, request, body)

    def _try(self, request: Request) -> Response:
        body = request.body
        if request.method == "DELETE" and body:  # The server then takes no option from the query.
            body = msgspec.json.encode((_decoded(body) or {}) | {"dryRun": ["All"]})
        query = request.query | {"dryRun": "All"}
        return self._noted(replace(request, query=query, body=body, repeatable=True))

    def _noted(self, request: Request) -> Response:
        response = self._send(request)
        self._secrets.note_if_secret(response.body)
        return response

    def _read(self, at: Locator | None, request: Request) -> Response:
        place = at and (at._replace(subresource="") if at.subresource == "status" else at)
        if place and (planned := self.objects.get(place)):
            return _answer(planned.result) if planned.result else _failure(404, "NotFound", place)
        response = self._noted(request)
        ours = self.within(at) if at and not at.name and response.ok else None
        if not ours:
            return response
        page, query = _decoded(response.body), request.query
        names = {(one.namespace, one.name) for one in ours}
        items = [it for it in page["items"] if _identity(it) not in names]
        name = selected_name(query.get("fieldSelector", ""))
        for obj in () if page["metadata"].get("continue") else filter(None, ours.values()):
            labels = obj["metadata"].get("labels") or {}
            if labels_match(query.get("labelSelector", ""), labels) and name in (
                "",
                _identity(obj)[1],
            ):
                items.append(obj)
        return _answer(page | {"items": items})

    def within(self, collection: Locator) -> dict[Locator, Object | None]:
        """What the run would have made of the objects in this collection."""
        return {
            at: planned.result
            for at, planned in list(self.objects.items())
            if at[:3] == collection[:3]
            and collection.namespace in ("", at.namespace)
            and not at.subresource
        }

    def _write(self, at: Locator, request: Request, body: Any) -> Response:
        response = self._try(request)
        if response.status == 404 and self._is_in_new_namespace(at) and _creates(request):
            at = at._replace(name=at.name or f"{body['metadata'].get('generateName')}xxxxx")
            planned = self.objects[at] = Planned(None, _as_new(body, at), is_untried=True)
            return _answer(planned.result, 201)
        if not response.ok:
            return response
        result, stored = _decoded(response.body), None
        if response.status == 201:
            if not result["metadata"].get("uid"):  # A review is answered, and never stored.
                return response
            result["metadata"]["resourceVersion"] = _NEW_VERSION
            at, response = at._replace(name=result["metadata"]["name"]), _answer(result, 201)
        else:
            stored = self._stored(at)
        if request.method == "DELETE":
            result = _after_deletion(stored)
            response = _answer(result or {"kind": "Status", "status": "Success", "metadata": {}})
        elif stored and _version(stored) != _version(result):
            # Someone wrote it between the two requests, and that would show as our change.
            return self._write(at, request, body)
        given = None if stored else body
        self.objects[at] = Planned(stored, result, given=given, applier=_applier(request))
        return response

    def _write_again(self, at: Locator, request: Request, body: Any, planned: Planned) -> Response:
        """The server knows nothing of the earlier writes, so it is given their sum."""
        current = planned.result
        if current is None:
            if not _creates(request):
                return _failure(404, "NotFound", at)
            planned.result, planned.is_untried = _as_new(body, at), True
            planned.is_replaced, planned.given = planned.stored is not None, None
            return _answer(planned.result, 201)
        if request.method == "POST":
            return _failure(409, "AlreadyExists", at)
        if request.method == "DELETE":
            planned.result = _after_deletion(current)
            return _answer(
                planned.result or {"kind": "Status", "status": "Success", "metadata": {}}
            )
        if planned.given and not at.subresource and request.content_type != JSON_PATCH:
            return self._create_again(at, request, _unstamped(body), planned)
        if not planned.stored:
            planned.is_untried, planned.given = True, None
        if request.content_type == JSON_PATCH:
            try:
                wanted = edited(current, body)
            except (LookupError, TypeError, ValueError):
                return _failure(422, "Invalid", at)
        elif request.content_type == MERGE_PATCH or not planned.stored or planned.is_replaced:
            wanted = merged(current, _unstamped(body))
        else:  # Only the server can tell what an apply or a strategic patch makes of a list.
            encode = encode_apply if request.content_type == APPLY_PATCH else msgspec.json.encode
            response = self._try(replace(request, body=encode(_unstamped(body))))
            if not response.ok:
                return response
            result = _decoded(response.body)
            is_whole = request.method == "PUT" or planned.applier == (_applier(request) or False)
            wanted = result if is_whole else merged(current, _patch_between(planned.stored, result))
        planned.applier = planned.applier if planned.applier == _applier(request) else None
        return self._settle_for(at, request, wanted, planned)

    def _create_again(
        self, at: Locator, request: Request, body: Object, planned: Planned
    ) -> Response:
        """An object that the run has only just made is tried as if it had been made so at once."""
        is_whole = request.method == "PUT" or planned.applier == (_applier(request) or False)
        given = _unstamped(merged({} if is_whole else planned.given, body))
        given["metadata"]["name"] = at.name
        query = {name: it for name, it in request.query.items() if name != "force"}
        response = self._try(Request("POST", at.collection.path, query, msgspec.json.encode(given)))
        if not response.ok:
            return response
        result, uid = _decoded(response.body), (planned.result or {})["metadata"]["uid"]
        result["metadata"] |= {"uid": uid, "resourceVersion": _NEW_VERSION}
        planned.result, planned.given = result, given
        planned.applier = planned.applier if is_whole else None
        return _answer(result)

    def _settle_for(
        self, at: Locator, request: Request, wanted: Object, planned: Planned
    ) -> Response:
        """Have the server judge and default the state that all the writes would lead to."""
        current, is_status = planned.result or {}, at.subresource == "status"
        if is_status:
            wanted = current | {"status": wanted.get("status")}
        if planned.stored and not planned.is_replaced:
            changes = _unstamped(_patch_between(planned.stored, wanted))
            changes = {"status": changes.get("status", {})} if is_status else changes
            changes.get("metadata", {}).pop("deletionTimestamp", None)
            query = {name: it for name, it in request.query.items() if name != "force"}
            patch = Request("PATCH", request.path, query, msgspec.json.encode(changes), MERGE_PATCH)
            if not (response := self._try(patch)).ok:
                return response
            result = _decoded(response.body)
            status = result.get("status") if is_status else wanted.get("status")
            wanted = (current if is_status else result) | {"status": status}
        planned.result = {name: it for name, it in wanted.items() if it is not None}
        return _answer(planned.result)

    def _stored(self, at: Locator) -> Object | None:
        request = Request("GET", at.path)
        response = self._noted(request)
        if response.status != 404:
            response.raise_for_status(request)
        return _decoded(response.body) if response.ok else None

    def _is_in_new_namespace(self, at: Locator) -> bool:
        planned = self.objects.get(Locator("", "v1", "namespaces", "", at.namespace))
        return bool(planned and planned.result and not planned.stored)


def _decoded(body: bytes | None) -> Any:
    try:
        return msgspec.json.decode(as_json(body or b"null"))
    except msgspec.DecodeError:
        raise ValueError("A plan reads only JSON. Give the client a dict, and not text.") from None


def _answer(obj: Object | None, status: int = 200) -> Response:
    return Response(status, msgspec.json.encode(obj))


def _failure(code: int, reason: str, at: Locator) -> Response:
    message = f"{at.resource} {at.name}: {reason}, after the earlier writes of this run"
    status = {"kind": "Status", "status": "Failure", "reason": reason, "message": message}
    return _answer(status | {"code": code}, code)


def _creates(request: Request) -> bool:
    return request.method == "POST" or request.content_type == APPLY_PATCH


def _applier(request: Request) -> str | None:
    is_apply = request.content_type == APPLY_PATCH and not request.path.endswith("/status")
    return request.query.get("fieldManager") if is_apply else None


def _identity(obj: Object) -> tuple[str, str]:
    return obj["metadata"].get("namespace", ""), obj["metadata"]["name"]


def _version(obj: Object) -> object:
    return obj["metadata"].get("resourceVersion")


def _unstamped(body: Object) -> Object:
    metadata = body.get("metadata") or {}
    return body | {"metadata": {name: it for name, it in metadata.items() if name not in _STAMPS}}


def _as_new(body: Object, at: Locator) -> Object:
    stamps = {"name": at.name, "uid": str(uuid.uuid4()), "resourceVersion": _NEW_VERSION}
    stamps |= {"namespace": at.namespace} if at.namespace else {}
    obj: Object = merged({}, _unstamped(body))
    obj["metadata"] |= stamps | ({"generation": 1} if "spec" in obj else {})
    return obj


def _after_deletion(obj: Object | None) -> Object | None:
    """The garbage collector's own finalizers would go in a moment, so they hold nothing up."""
    if not (obj and obj["metadata"].get("finalizers")):
        return None
    return obj | {"metadata": {"deletionTimestamp": "1970-01-01T00:00:00Z"} | obj["metadata"]}


def _patch_between(before: Object, after: Object) -> Object:
    patch: Object = dict.fromkeys(before.keys() - after.keys())
    for name, value in after.items():
        old = before.get(name)
        if old != value:
            are_maps = isinstance(old, dict) and isinstance(value, dict)
            patch[name] = _patch_between(before[name], value) if are_maps else value
    return patch
