"""Answers a run's requests from memory, by the API server's rules for versions and deletion."""

import time
import uuid
from typing import Any, NamedTuple

import msgspec

from reconciler.errors import ApiError
from reconciler.kube.apply_body import as_json
from reconciler.kube.http import Request, Response
from reconciler.kube.patches import JSON_PATCH, MERGE_PATCH
from reconciler.objects.resource import ResourceType, object_key, split_key
from reconciler.objects.selectors import labels_match
from reconciler.objects.values import Object
from reconciler.run.effects import Call
from reconciler.testing.fake import patches

_SET_BY_SERVER = (
    *("name", "namespace", "uid", "resourceVersion", "generation"),
    *("creationTimestamp", "deletionTimestamp"),
)


class Write(NamedTuple):
    verb: str  # "create", "apply", "patch" or "delete".
    kind: str
    key: str
    subresource: str = ""


class FakeServer:
    """It has no validation, defaults or garbage collector, and no subresource but the status."""

    def __init__(self) -> None:
        # A stored object is never changed in place, and each new state raises `version`.
        self.objects: dict[tuple[str, str], Object] = {}  # By the resource's name and the key.
        self.writes: list[Write] = []
        self.version = 1  # An apply that must only create counts on no object having this one.
        self._applied: dict[tuple[str, str, str], Object] = {}  # By UID, manager, subresource.

    def seed(self, resource: ResourceType, key: str, obj: Object) -> Object:
        """Store it with its status, and with whichever of the server's own fields it has."""
        namespace, name = split_key(key)
        fresh = {"uid": str(uuid.uuid4()), "generation": 1, "creationTimestamp": _now()}
        place = {"name": name, "namespace": namespace or None}
        metadata = patches.merged(fresh | obj["metadata"], place)
        return self._store(resource, key, obj | {"metadata": metadata})

    def send(self, call: Call) -> Response:
        try:
            status, body = self._answer(call)
        except ApiError as refusal:
            status, body = refusal.status, {"reason": refusal.reason, "message": refusal.message}
        return Response(status, msgspec.json.encode(body))

    def _answer(self, call: Call) -> tuple[int, Object]:
        verb, resource, request, subresource = (
            call.verb,
            call.resource,
            call.request,
            call.subresource,
        )
        namespace, name = split_key(call.key)
        if verb == "list":
            return 200, self._list(resource, namespace, request.query.get("labelSelector", ""))
        if subresource not in ("", "status"):
            raise ValueError(f"A fake context has no {subresource} subresource. Use run_operator.")
        body = msgspec.json.decode(as_json(request.body or b"{}"))
        if not name:
            if not (stem := body["metadata"].get("generateName")):
                raise ApiError(422, "Invalid", "metadata.name: name or generateName is required")
            name = f"{stem}{self.version:05}"
        key = object_key(namespace, name)
        old = self.objects.get((resource.name, key))
        if old is None and (verb not in ("create", "apply") or subresource):
            raise ApiError(404, "NotFound", f'{resource.name} "{name}" not found')
        if old is None:
            new = self._create(resource, key, body)
        elif verb == "get":
            return 200, old
        elif verb == "create":
            raise ApiError(409, "AlreadyExists", f'{resource.name} "{name}" already exists')
        elif verb == "delete":
            new = self._delete(resource, key, old, body)
        else:
            wanted = self._patched(request, subresource, old, body)
            new = self._update(resource, key, subresource, old, wanted)
        if verb == "apply":
            manager = (new["metadata"]["uid"], request.query["fieldManager"], subresource)
            self._applied[manager] = body
        self.writes.append(Write(verb, resource.kind, key, subresource))
        return 200 if old else 201, new

    def _list(self, resource: ResourceType, namespace: str, labels: str) -> Object:
        items = [
            obj
            for (name, key), obj in sorted(self.objects.items())
            if name == resource.name
            and (not (namespace and resource.namespaced) or split_key(key)[0] == namespace)
            and labels_match(labels, obj["metadata"].get("labels") or {})
        ]
        return {"metadata": {"resourceVersion": str(self.version)}, "items": items}

    def _create(self, resource: ResourceType, key: str, body: Object) -> Object:
        unset: Object = {"metadata": dict.fromkeys(_SET_BY_SERVER)}
        unset |= {"status": None} if resource.has_status else {}
        return self.seed(resource, key, patches.merged(patches.merged({}, body), unset))

    def _patched(self, request: Request, subresource: str, old: Object, body: Any) -> Any:
        if request.content_type == JSON_PATCH:
            try:
                return patches.edited(old, body)
            except (LookupError, TypeError, ValueError) as error:
                raise ApiError(422, "Invalid", f"The JSON patch does not fit: {error!r}") from None
        if request.content_type != MERGE_PATCH:
            # What the manager applied before and now leaves out is removed.
            manager = (old["metadata"]["uid"], request.query["fieldManager"], subresource)
            old = patches.without(old, self._applied.get(manager, {}))
        return patches.merged(old, body)

    def _update(
        self, resource: ResourceType, key: str, subresource: str, old: Object, new: Object
    ) -> Object:
        before, after = old["metadata"], new.get("metadata", {})
        if after.get("resourceVersion") not in (None, before["resourceVersion"]):
            raise ApiError(409, "Conflict", f"{resource.kind} {key} has been modified")
        _check_uid(old, after.get("uid"))
        if resource.has_status:
            rest, status = (old, new.get("status")) if subresource else (new, old.get("status"))
            new = _except(rest, "status") | ({} if status is None else {"status": status})
        metadata = new.get("metadata", {}) | {f: before[f] for f in _SET_BY_SERVER if f in before}
        new = new | {"metadata": metadata}
        if new == old:
            return old
        if not subresource and _except(new, "metadata") != _except(old, "metadata"):
            metadata["generation"] += 1
        return self._store_or_release(resource, key, new)

    def _delete(self, resource: ResourceType, key: str, old: Object, options: Object) -> Object:
        _check_uid(old, options.get("preconditions", {}).get("uid"))
        version = options.get("preconditions", {}).get("resourceVersion")
        if version not in (None, old["metadata"]["resourceVersion"]):
            raise ApiError(409, "Conflict", f"{resource.kind} {key} has been modified")
        if "deletionTimestamp" in old["metadata"]:
            return old
        marks = {"deletionTimestamp": _now(), "generation": old["metadata"]["generation"] + 1}
        return self._store_or_release(resource, key, patches.merged(old, {"metadata": marks}))

    def _store_or_release(self, resource: ResourceType, key: str, obj: Object) -> Object:
        obj = self._store(resource, key, obj)
        if "deletionTimestamp" in obj["metadata"] and not obj["metadata"].get("finalizers"):
            del self.objects[resource.name, key]
        return obj

    def _store(self, resource: ResourceType, key: str, obj: Object) -> Object:
        self.version += 1
        obj = obj | {"metadata": obj["metadata"] | {"resourceVersion": str(self.version)}}
        self.objects[resource.name, key] = obj
        return obj


def _check_uid(obj: Object, uid: str | None) -> None:
    if uid not in (None, obj["metadata"]["uid"]):
        raise ApiError(409, "Conflict", f"Precondition failed: UID in precondition: {uid}")


def _except(obj: Object, field: str) -> Object:
    return {name: value for name, value in obj.items() if name != field}


def _now() -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
