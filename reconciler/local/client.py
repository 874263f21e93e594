"""A small blocking client on plain dicts, for setting a cluster up and looking at it."""

import builtins
import copy
from dataclasses import dataclass
from typing import Any, Self

import msgspec

from reconciler.errors import SetupError
from reconciler.kube.access import Access
from reconciler.kube.apply_body import APPLY_PATCH, encode_apply
from reconciler.kube.discovery import discover_sync
from reconciler.kube.http import Request
from reconciler.kube.patches import JSON_PATCH, MERGE_PATCH, Patch
from reconciler.kube.sync_client import SyncClient
from reconciler.objects.catalog import Catalog, UnknownKind
from reconciler.objects.resource import ResourceType
from reconciler.objects.values import Object as Object
from reconciler.typed.conversion import spelling_in


@dataclass
class _Connection:
    http: SyncClient
    catalog: Catalog  # Replaced whole, so threads need no lock.


class Client:
    """Thread-safe. Kinds are spelled as kubectl takes them.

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

    def get(self, kind: str, name: str, *, namespace: str | None = None) -> Object:
        return self._object("GET", self._path(kind, name, namespace))

    def list(
        self, kind: str, *, namespace: str | None = None, labels: str = "", fields: str = ""
    ) -> builtins.list[Object]:
        """`namespace=""` lists across all namespaces."""
        resource = self._resolve(kind)
        path = resource.path(self.namespace if namespace is None else namespace)
        answer = self._object("GET", path, query={"labelSelector": labels, "fieldSelector": fields})
        # The items of built-in kinds come without these.
        type_fields = {"apiVersion": resource.api_version, "kind": resource.kind}
        return [type_fields | item for item in answer["items"]]

    def create(self, obj: Object) -> Object:
        return self._object("POST", self._path_of(obj, name=""), obj)

    def apply(self, obj: Object, *, field_manager: str = "reconciler-admin") -> Object:
        """Server-side apply, forced. A misspelled field is an error."""
        path = self._path_of(obj, name=obj["metadata"]["name"])
        query = {"fieldManager": field_manager, "force": "true", "fieldValidation": "Strict"}
        return self._object("PATCH", path, obj, query=query, content_type=APPLY_PATCH)

    def patch(
        self, kind: str, name: str, changes: Patch, *, namespace: str | None = None
    ) -> Object:
        """A dict is a merge patch, a list a JSON patch."""
        return self._patch(self._path(kind, name, namespace), changes)

    def patch_status(
        self, kind: str, name: str, status: Object, *, namespace: str | None = None
    ) -> Object:
        """Merge these fields into the status, through the subresource if the kind has one."""
        subresource = "/status" if self._resolve(kind).has_status else ""
        return self._patch(self._path(kind, name, namespace) + subresource, {"status": status})

    def delete(self, kind: str, name: str, *, namespace: str | None = None) -> None:
        self.request("DELETE", self._path(kind, name, namespace))

    def serves(self, kind: str) -> bool:
        """Whether the server's discovery lists this kind now."""
        self._connection.catalog = catalog = discover_sync(self._connection.http)
        try:
            catalog.resolve(kind)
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
        response = self._connection.http.send(request, retry)
        response.raise_for_status(request)
        return response.body

    def _object(self, method: str, path: str, body: object = None, **options: Any) -> Object:
        return msgspec.json.decode(self.request(method, path, body, **options), type=Object)

    def _patch(self, path: str, changes: Patch) -> Object:
        content_type = MERGE_PATCH if isinstance(changes, dict) else JSON_PATCH
        return self._object("PATCH", path, changes, content_type=content_type)

    def _path(self, kind: str, name: str, namespace: str | None) -> str:
        if not name:  # The path would be the collection's, and a delete would empty it.
            raise ValueError(f"The name is empty. Name one object of kind {kind!r}.")
        return self._resolve(kind).path(namespace or self.namespace, name)

    def _path_of(self, obj: Object, *, name: str) -> str:
        resource = self._resolve(spelling_in(obj))
        return resource.path(obj.get("metadata", {}).get("namespace") or self.namespace, name)

    def _resolve(self, kind: str) -> ResourceType:
        try:
            return self._connection.catalog.resolve(kind)
        except SetupError:  # CRDs may have come or gone since the last look.
            self._connection.catalog = catalog = discover_sync(self._connection.http)
            return catalog.resolve(kind)
