"""Asking a cluster which kinds it serves."""

from __future__ import annotations

import contextlib
from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING, TypeAlias

import msgspec

from reconciler.errors import ApiError, Unreadable
from reconciler.kube.http import NoAnswer, Request, Response
from reconciler.kube.steps import drive, drive_async
from reconciler.objects.catalog import Catalog, ServedKind
from reconciler.objects.resource import ResourceType
from reconciler.objects.values import Object

if TYPE_CHECKING:
    from reconciler.kube.async_client import AsyncClient
    from reconciler.kube.sync_client import SyncClient

_AGGREGATED = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"
_GROUP_TIMEOUT = 5  # One hung extension server must not hold up the rest for long.

_Round: TypeAlias = tuple[list[Request], bool]  # What to ask side by side, and whether to retry.
_Outcome: TypeAlias = Response | BaseException


def discover_sync(client: SyncClient) -> Catalog:
    return drive(_send_in_turn, client, _discovery())


async def discover(client: AsyncClient) -> Catalog:
    return await drive_async(_send_together, client, _discovery())


def _send_in_turn(client: SyncClient, round_: _Round) -> list[_Outcome]:
    requests, retry = round_
    outcomes: list[_Outcome] = []
    for request in requests:
        try:
            outcomes.append(client.send(request, retry))
        except NoAnswer as failure:
            outcomes.append(failure)
    return outcomes


async def _send_together(client: AsyncClient, round_: _Round) -> list[_Outcome]:
    import asyncio  # Here, because a caller of `discover_sync` may never need it.

    requests, retry = round_
    sending = (client.send(request, retry) for request in requests)
    return await asyncio.gather(*sending, return_exceptions=True)


def _discovery() -> Generator[_Round, list[_Outcome], Catalog]:
    entries: list[ServedKind] = []
    unavailable: list[str] = []
    legacy_versions: list[str] = []
    for root in ("/api", "/apis"):
        request = Request("GET", root, accept=f"{_AGGREGATED},application/json")
        [outcome] = yield [request], True
        document = _document(request, outcome)
        with _parsing(request):
            if document["kind"] == "APIGroupDiscoveryList":
                _read_aggregated(document, entries, unavailable)
            else:
                legacy_versions += _legacy_versions(document)
    if legacy_versions:
        requests = [
            Request("GET", f"/apis/{each}" if "/" in each else "/api/v1", timeout=_GROUP_TIMEOUT)
            for each in legacy_versions
        ]
        outcomes = yield requests, False
        for api_version, request, outcome in zip(legacy_versions, requests, outcomes, strict=True):
            try:
                document = _document(request, outcome)
                with _parsing(request):
                    entries += _legacy_entries(api_version, document)
            except ApiError:
                if "/" not in api_version:
                    raise  # Without the core group, an unqualified name could resolve wrongly.
                unavailable.append(api_version)
    return Catalog(entries, unavailable)


@contextlib.contextmanager
def _parsing(request: Request) -> Iterator[None]:
    try:
        yield
    except (KeyError, TypeError, AttributeError) as error:
        raise Unreadable(f"{request.path} is not in the form of discovery ({error!r})") from None


def _document(request: Request, outcome: _Outcome) -> Object:
    if isinstance(outcome, BaseException):
        raise outcome
    outcome.raise_for_status(request)
    try:
        document = msgspec.json.decode(outcome.body, type=Object)
    except (msgspec.DecodeError, UnicodeDecodeError):
        document = {}
    if not str(document.get("kind")).startswith("API"):
        raise ApiError(
            outcome.status,
            "NotKubernetes",
            f"The answer to {request.path} is not from a Kubernetes API server. "
            "Check the server's address in the kubeconfig",
        )
    return document


def _read_aggregated(document: Object, entries: list[ServedKind], unavailable: list[str]) -> None:
    for item in document.get("items") or ():
        group = (item.get("metadata") or {}).get("name", "")
        for served in item.get("versions") or ():
            if served.get("freshness") == "Stale":
                unavailable.append(f"{group}/{served['version']}".lstrip("/"))
                continue
            for resource in served.get("resources") or ():
                kind = (resource.get("responseKind") or {}).get("kind")
                if not kind:
                    continue  # It exists only as the parent of subresources.
                subresources = {each["subresource"] for each in resource.get("subresources") or ()}
                version, plural = served["version"], resource["resource"]
                namespaced = resource.get("scope") == "Namespaced"
                described = ResourceType(group, version, plural, kind, namespaced)
                entries.append(_entry(described, subresources, resource, "singularResource"))


def _legacy_versions(document: Object) -> list[str]:
    versions: list[str] = list(document.get("versions") or ())
    for group in document.get("groups") or ():
        served = [group.get("preferredVersion"), *(group.get("versions") or ())]
        versions += [each["groupVersion"] for each in served if each and each["groupVersion"]]
    return list(dict.fromkeys(versions))


def _legacy_entries(api_version: str, document: Object) -> list[ServedKind]:
    group, _, version = api_version.rpartition("/")
    resources = {each["name"]: each for each in document.get("resources") or ()}
    entries = []
    for plural, resource in resources.items():
        if "/" not in plural:
            kind, namespaced = resource["kind"], resource["namespaced"]
            subresources = {one for one in ("status", "scale") if f"{plural}/{one}" in resources}
            described = ResourceType(group, version, plural, kind, namespaced)
            entries.append(_entry(described, subresources, resource, "singularName"))
    return entries


def _entry(
    described: ResourceType, subresources: set[str], resource: Object, singular_field: str
) -> ServedKind:
    verbs = resource.get("verbs") or ("watch", "patch")
    return ServedKind(
        msgspec.structs.replace(
            described,
            can_watch="watch" in verbs,
            has_status="status" in subresources,
            has_scale="scale" in subresources,
        ),
        resource.get(singular_field) or "",
        tuple(resource.get("shortNames") or ()),
        can_patch="patch" in verbs,
    )
