"""Leases, in the form that client-go reads and writes.

Replicas of different releases meet in these objects. Their names, the label and the annotations
can therefore never change.
"""

import contextlib
import datetime
import math
from collections.abc import Mapping
from dataclasses import dataclass
from hashlib import blake2b
from typing import Any

import msgspec

from reconciler.errors import ApiError, Conflict, NotFound
from reconciler.kube.async_client import AsyncClient
from reconciler.kube.http import Request
from reconciler.objects.resource import ResourceType

LEASES = ResourceType("coordination.k8s.io", "v1", "leases", "Lease", namespaced=True)
OPERATOR_LABEL = "sharded-reconciler/operator"
SHARDS_ANNOTATION = "sharded-reconciler/replica-shards"
# The holder, a space, and what it handles. A release that does not know this annotation leaves the
# last holder's in place, which is why it names the holder.
SCOPE_ANNOTATION = "sharded-reconciler/scope"

# Added to the count on record. Older releases know no modes, and refuse any count but their own.
BY_NAMESPACE = 1000
BY_CLUSTER = 2000


def recorded_count(shards: int, by_namespace: bool, by_cluster: bool = False) -> int:
    return shards + BY_NAMESPACE * by_namespace + BY_CLUSTER * by_cluster


def verbs_needed(shards: int) -> tuple[str, ...]:
    """Leader election lists only when it finds that replica shards were in use."""
    return ("get", "list", "create", "update", *(("delete",) if shards > 1 else ()))


def shard_lease_name(operator: str, shard: int) -> str:
    """Leader election is the case of one shard."""
    return f"{operator}-shard-{shard}" if shard else operator


def member_lease_name(operator: str, identity: str = "") -> str:
    """Without an identity, the prefix that all of them share."""
    return f"{operator}-replica-{_digest(identity) if identity else ''}"


def is_shard_or_member(operator: str, name: str) -> bool:
    return name.startswith((f"{operator}-shard-", member_lease_name(operator)))


def operator_label(operator: str) -> str:
    return operator if len(operator) <= 63 else f"{operator[:46]}-{_digest(operator)}"


class Lease:
    """The whole object is kept, so that an update drops nothing that others put there."""

    def __init__(self, body: dict[str, Any]) -> None:
        self.body = body
        self.name: str = body["metadata"]["name"]
        self.spec: Mapping[str, Any] = body.get("spec") or {}
        self.holder: str = self.spec.get("holderIdentity") or ""
        self.duration: int = self.spec.get("leaseDurationSeconds") or 0
        annotations = body["metadata"].get("annotations", {})
        shards = annotations.get(SHARDS_ANNOTATION, "")
        self.shards = int(shards) if shards.isdecimal() else 1
        writer, _, scope = annotations.get(SCOPE_ANNOTATION, "").partition(" ")
        self.scope: str | None = scope if writer and writer == self.holder else None


@dataclass(frozen=True, kw_only=True)
class Leases:
    """One replica's reads and writes.

    Every update is conditional on the version that was read. So of two replicas that write to a
    Lease in the same state, one gets a `Conflict`.
    """

    client: AsyncClient
    namespace: str
    operator: str
    identity: str  # The holder that this replica writes.
    shards: int  # Written on every Lease, so that a replica with another count notices.
    scope: str = ""  # What this replica handles, so that another installation notices.
    duration: float  # How long others must wait after a renewal before they take a Lease.
    timeout: float  # For each request. Only the caller retries, as it knows the time left.

    async def get(self, name: str) -> Lease | None:
        try:
            return _lease(await self._send("GET", name))
        except NotFound:
            return None

    async def all(self) -> list[Lease]:
        selector = f"{OPERATOR_LABEL}={operator_label(self.operator)}"
        found = await self._send("GET", query={"labelSelector": selector})
        return [_lease(item) for item in found.get("items") or ()]

    async def hold(self, name: str, lease: Lease | None) -> Lease:
        """Create, take over or renew."""
        now = _timestamp()
        spec = {
            "holderIdentity": self.identity,
            "leaseDurationSeconds": math.ceil(self.duration),
            "renewTime": now,
        }
        if lease is None or lease.holder != self.identity:
            transitions = lease.spec.get("leaseTransitions", 0) + 1 if lease else 0
            spec |= {"acquireTime": now, "leaseTransitions": transitions}
        return await self._write(name, lease, spec)

    async def vacate(self, name: str, lease: Lease | None) -> Lease:
        """Leave it free for anyone at once, with our count of shards on record."""
        spec = {"holderIdentity": "", "leaseDurationSeconds": 1, "renewTime": _timestamp()}
        return await self._write(name, lease, spec)

    async def release(self, name: str, lease: Lease | None = None) -> bool:
        """Vacate it if it names us. `lease` is what we last knew of it."""
        if lease is not None:
            with contextlib.suppress(Conflict, NotFound):
                await self.vacate(name, lease)
                return True
        current = await self.get(name)
        if current is None or current.holder != self.identity:
            return False
        await self.vacate(name, current)
        return True

    async def delete(self, name: str, *, unless_changed: Lease | None = None) -> None:
        conditions = {}
        if unless_changed:
            conditions["resourceVersion"] = unless_changed.body["metadata"]["resourceVersion"]
        with contextlib.suppress(NotFound):
            await self._send("DELETE", name, {"preconditions": conditions})

    async def _write(self, name: str, lease: Lease | None, spec: dict[str, Any]) -> Lease:
        metadata: dict[str, Any] = dict(lease.body["metadata"]) if lease else {"name": name}
        metadata.pop("managedFields", None)
        labels = {**metadata.get("labels", {}), OPERATOR_LABEL: operator_label(self.operator)}
        ours = {
            SHARDS_ANNOTATION: str(self.shards),
            SCOPE_ANNOTATION: f"{self.identity} {self.scope}",
        }
        annotations = metadata.get("annotations", {}) | ours
        body = {
            "apiVersion": LEASES.api_version,
            "kind": LEASES.kind,
            "metadata": metadata | {"labels": labels, "annotations": annotations},
            "spec": {**(lease.spec if lease else {}), **spec},
        }
        return _lease(
            await (self._send("PUT", name, body) if lease else self._send("POST", "", body))
        )

    async def _send(
        self, method: str, name: str = "", body: object = None, query: dict[str, str] | None = None
    ) -> dict[str, Any]:
        encoded = None if body is None else msgspec.json.encode(body)
        url = LEASES.path(self.namespace, name)
        request = Request(method, url, query or {}, encoded, timeout=self.timeout)
        response = await self.client.send(request, retry=False)
        response.raise_for_status(request)
        try:
            return msgspec.json.decode(response.body, type=dict[str, Any])
        except (msgspec.MsgspecError, UnicodeDecodeError):
            raise _unreadable() from None


def _lease(body: dict[str, Any]) -> Lease:
    try:
        return Lease(body)
    except (KeyError, TypeError, AttributeError):
        raise _unreadable() from None


def _unreadable() -> ApiError:
    message = "The answer is not a Lease: check any proxy in front of the API server"
    return ApiError(0, "Unreadable", message)


def _digest(text: str) -> str:
    return blake2b(text.encode(), digest_size=8).hexdigest()


def _timestamp() -> str:
    return datetime.datetime.now(datetime.UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
