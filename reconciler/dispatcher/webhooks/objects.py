"""The few requests that keep the Secret and the registrations. Each may raise ApiError."""

import contextlib
from dataclasses import dataclass

import msgspec

from reconciler.errors import NotFound, Unreadable
from reconciler.kube.apply_body import APPLY_PATCH, encode_apply
from reconciler.kube.async_client import AsyncClient
from reconciler.kube.http import Request
from reconciler.kube.patches import MERGE_PATCH
from reconciler.objects.values import Object

PATIENCE = 10


@dataclass(frozen=True)
class Objects:
    _client: AsyncClient
    _manager: str

    async def get(self, path: str) -> Object | None:
        try:
            return await self._send(Request("GET", path, timeout=PATIENCE))
        except NotFound:
            return None

    async def apply(self, path: str, obj: Object) -> Object:
        query = {"fieldManager": self._manager, "force": "true"}
        body = encode_apply(obj)
        return await self._send(Request("PATCH", path, query, body, APPLY_PATCH, timeout=PATIENCE))

    async def patch(self, path: str, read: Object, changes: Object) -> Object:
        """Raises Conflict if the object is no longer as it was `read`."""
        version = {"resourceVersion": read["metadata"]["resourceVersion"]}
        body = msgspec.json.encode(changes | {"metadata": changes.get("metadata", {}) | version})
        query = {"fieldManager": self._manager}
        return await self._send(Request("PATCH", path, query, body, MERGE_PATCH, timeout=PATIENCE))

    async def delete(self, path: str) -> None:
        with contextlib.suppress(NotFound):
            await self._send(Request("DELETE", path, repeatable=True, timeout=PATIENCE))

    async def _send(self, request: Request) -> Object:
        response = await self._client.send(request)
        response.raise_for_status(request)
        try:
            return msgspec.json.decode(response.body, type=Object)
        except msgspec.DecodeError:
            raise Unreadable(f"the answer for {request.path} is no object") from None
