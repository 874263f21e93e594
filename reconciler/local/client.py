"""A small blocking client, for setting a cluster up and looking at it."""

import builtins
import copy
from dataclasses import dataclass
from typing import Any, Self, TypeVar, overload

import msgspec

from reconciler.errors import SetupError
from reconciler.kube.access import Access
from reconciler.kube.apply_body import APPLY_PATCH, encode_apply
from reconciler.kube.discovery import discover_sync
from reconciler.kube.http import Request, Response
from reconciler.kube.patches import JSON_PATCH, MERGE_PATCH, Patch
from reconciler.kube.sync_client import SyncClient
from reconciler.objects.catalog import Catalog, UnknownKind
from reconciler.objects.resource import ResourceType
from reconciler.objects.values import Object as Object
from reconciler.typed.conversion import (
    Kind,
    from_dict,
    spelling_in,
    spelling_of,
    to_builtins,
    to_manifest,
)
from reconciler.typed.models import Model, is_model, is_model_class
from reconciler.typed.structs import Resource, Struct
from reconciler.workloads.pretending import pretended_status

K = TypeVar("K", bound=Resource | Model)
Status = Object | Struct | Model


@dataclass
class _Connection:
    http: SyncClient
    catalog: Catalog  # Replaced whole, so threads need no lock.


class Client:
    """Thread-safe. Kinds are spelled as kubectl takes them, or given as classes.

    `namespace=None` means the client's own. A failed request raises ApiError, NotFound or Conflict.
    """

    def __init__(self, access: Access) -> None:
        self.namespace = access.namespace
        self._connection = _Connection(SyncClient(access), Catalog([]))

    def in_namespace(self, namespace: str) -> Self:
        """A client with another default namespace, on the same connections."""
        client = copy.copy(self)
        client.namespace = namespace
        return client

    def close(self) -> None:
        self._connection.http.close()

    @overload
    def get(self, kind: type[K], name: str, *, namespace: str | None = None) -> K: ...
    @overload
    def get(self, kind: str, name: str, *, namespace: str | None = None) -> Object: ...
    def get(self, kind: Any, name: str, *, namespace: str | None = None) -> Any:
        return _as(kind, self._object("GET", self._path(kind, name, namespace)))

    @overload
    def list(
        self, kind: type[K], *, namespace: str | None = None, labels: str = "", fields: str = ""
    ) -> builtins.list[K]: ...
    @overload
    def list(
        self, kind: str, *, namespace: str | None = None, labels: str = "", fields: str = ""
    ) -> builtins.list[Object]: ...
    def list(
        self, kind: Any, *, namespace: str | None = None, labels: str = "", fields: str = ""
    ) -> Any:
        """`namespace=""` lists across all namespaces."""
        resource = self._resolve(kind)
        path = resource.path(self.namespace if namespace is None else namespace)
        answer = self._object("GET", path, query={"labelSelector": labels, "fieldSelector": fields})
        # The items of built-in kinds come without these.
        type_fields = {"apiVersion": resource.api_version, "kind": resource.kind}
        return [_as(kind, type_fields | item) for item in answer["items"]]

    @overload
    def create(self, obj: K) -> K: ...
    @overload
    def create(self, obj: Object) -> Object: ...
    def create(self, obj: Any) -> Any:
        body = _plain(obj)
        return _as(type(obj), self._object("POST", self._path_of(body, name=""), body))

    @overload
    def apply(self, obj: K, *, field_manager: str = "reconciler-admin") -> K: ...
    @overload
    def apply(self, obj: Object, *, field_manager: str = "reconciler-admin") -> Object: ...
    def apply(self, obj: Any, *, field_manager: str = "reconciler-admin") -> Any:
        """Server-side apply, forced. A misspelled field is an error."""
        body = _plain(obj)
        if body is not obj:
            body["metadata"].pop("managedFields", None)  # One that was read has them.
        path = self._path_of(body, name=body["metadata"]["name"])
        query = {"fieldManager": field_manager, "force": "true", "fieldValidation": "Strict"}
        stored = self._object("PATCH", path, body, query=query, content_type=APPLY_PATCH)
        return _as(type(obj), stored)

    @overload
    def patch(
        self, kind: type[K], name: str, changes: Patch, *, namespace: str | None = None
    ) -> K: ...
    @overload
    def patch(
        self, kind: str, name: str, changes: Patch, *, namespace: str | None = None
    ) -> Object: ...
    def patch(self, kind: Any, name: str, changes: Patch, *, namespace: str | None = None) -> Any:
        """A dict is a merge patch, a list a JSON patch."""
        edits = changes if isinstance(kind, str) else to_builtins(changes)
        return _as(kind, self._patch(self._path(kind, name, namespace), edits))

    @overload
    def patch_status(
        self, kind: type[K], name: str, status: Status, *, namespace: str | None = None
    ) -> K: ...
    @overload
    def patch_status(
        self, kind: str, name: str, status: Status, *, namespace: str | None = None
    ) -> Object: ...
    def patch_status(
        self, kind: Any, name: str, status: Status, *, namespace: str | None = None
    ) -> Any:
        """Merge these fields into the status, through the subresource if the kind has one."""
        subresource = "/status" if self._resolve(kind).has_status else ""
        is_plain = isinstance(kind, str) and isinstance(status, dict)
        changes = {"status": status if is_plain else to_builtins(status)}
        return _as(kind, self._patch(self._path(kind, name, namespace) + subresource, changes))

    def make_ready(self, obj: Object | Resource | Model) -> None:
        """Write the status that its controller would, once the object as it is now is ready."""
        self._pretend(to_manifest(obj), is_well=True)

    def make_failed(self, obj: Object | Resource | Model) -> None:
        """Write the status that its controller would, if the object's Pods kept failing."""
        self._pretend(to_manifest(obj), is_well=False)

    def _pretend(self, manifest: Object, *, is_well: bool) -> None:
        kind, metadata = spelling_in(manifest), manifest["metadata"]
        stored = self.get(kind, metadata["name"], namespace=metadata.get("namespace"))
        if status := pretended_status(stored, is_well=is_well):
            self.patch_status(kind, metadata["name"], status, namespace=metadata.get("namespace"))

    def delete(self, kind: Kind, name: str, *, namespace: str | None = None) -> None:
        """As kubectl does. Without a policy, a Job would linger while its Pods are orphaned."""
        options = {"propagationPolicy": "Background"}
        self.request("DELETE", self._path(kind, name, namespace), options)

    def serves(self, kind: Kind) -> bool:
        """Whether the server's discovery lists this kind now."""
        self._connection.catalog = catalog = discover_sync(self._connection.http)
        try:
            catalog.resolve(_spelled(kind))
        except UnknownKind:
            return False
        return True

    def request(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        query: dict[str, str] | None = None,
        content_type: str = "application/json",
        retry: bool = True,
    ) -> bytes:
        """Any other request. The body is sent as JSON."""
        encode = encode_apply if content_type == APPLY_PATCH else msgspec.json.encode
        encoded = None if body is None else encode(body)
        request = Request(method, path, query or {}, encoded, content_type)
        response = self._send(request, retry)
        response.raise_for_status(request)
        return response.body

    def _send(self, request: Request, retry: bool) -> Response:
        return self._connection.http.send(request, retry)

    def _object(self, method: str, path: str, body: object = None, **options: Any) -> Object:
        return msgspec.json.decode(self.request(method, path, body, **options), type=Object)

    def _patch(self, path: str, changes: Patch) -> Object:
        content_type = MERGE_PATCH if isinstance(changes, dict) else JSON_PATCH
        return self._object("PATCH", path, changes, content_type=content_type)

    def _path(self, kind: Kind, name: str, namespace: str | None) -> str:
        if not name:  # The path would be the collection's, and a delete would empty it.
            raise ValueError(f"The name is empty. Name one object of kind {kind!r}.")
        return self._resolve(kind).path(namespace or self.namespace, name)

    def _path_of(self, obj: Object, *, name: str) -> str:
        resource = self._resolve(spelling_in(obj))
        return resource.path(obj.get("metadata", {}).get("namespace") or self.namespace, name)

    def _resolve(self, kind: Kind) -> ResourceType:
        try:
            return self._connection.catalog.resolve(_spelled(kind))
        except SetupError:  # CRDs may have come or gone since the last look.
            self._connection.catalog = catalog = discover_sync(self._connection.http)
            return catalog.resolve(_spelled(kind))


def access_of(client: Client) -> Access:
    return client._connection.http.access


def _spelled(kind: Kind) -> str:
    return kind if isinstance(kind, str) else spelling_of(kind)


def _plain(obj: Any) -> Object:
    """A dict is sent as it is, so that a test can send what no class would allow."""
    manifest: Object = to_manifest(obj) if isinstance(obj, Resource) or is_model(obj) else obj
    return manifest


def _as(kind: Any, stored: Object) -> Any:
    is_class = is_model_class(kind) or (isinstance(kind, type) and issubclass(kind, Resource))
    return from_dict(stored, kind) if is_class else stored
