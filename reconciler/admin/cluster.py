"""The few requests that these commands make."""

import asyncio
import contextlib
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec

from reconciler.errors import ApiError, Conflict, NotFound
from reconciler.kube.auth.credentials import Credentials
from reconciler.kube.discovery import discover_sync
from reconciler.kube.http import Request
from reconciler.kube.listwatch import Collection, Pager
from reconciler.kube.patches import MERGE_PATCH
from reconciler.kube.sync_client import SyncClient
from reconciler.objects.catalog import UnknownKind
from reconciler.objects.resource import ResourceType, is_built_in
from reconciler.objects.values import Object
from reconciler.registration.names import CRDS

ATTEMPTS = 8


class Server:
    def __init__(self, client: SyncClient) -> None:
        self.address, self.namespace = client.access.server, client.access.namespace
        self.client = client
        self.catalog = discover_sync(client)

    def send(self, request: Request) -> Object:
        response = self.client.send(request)
        response.raise_for_status(request)
        return msgspec.json.decode(response.body, type=Object)

    def list(
        self, resource: ResourceType, namespace: str, labels: str = "", *, whole: bool = False
    ) -> Iterator[Object]:
        pager = Pager(Collection(resource.path(namespace), labels, "", not whole).list())
        while True:  # An expired list fails here, since its first pages have been handed out.
            page = self.send(pager.request)
            yield from page.get("items") or ()
            if not pager.turn_to(page["metadata"].get("continue", "")):
                return

    def patch_metadata(
        self, url: str, query: dict[str, str], decide: Callable[[Object], Object | None]
    ) -> None:
        """Only of the very state that was judged, so nobody else's change is lost."""
        for attempts_left in reversed(range(ATTEMPTS)):
            try:
                obj = self.send(Request("GET", url))
                if (changes := decide(obj)) is not None:
                    version = {"resourceVersion": obj["metadata"]["resourceVersion"]}
                    body = msgspec.json.encode({"metadata": changes | version})
                    self.send(Request("PATCH", url, query, body, MERGE_PATCH, repeatable=True))
                return
            except NotFound:
                return
            except Conflict:
                if not attempts_left:
                    raise

    def stored_kind(self, spelling: str) -> ResourceType | None:
        """In the version that needs no conversion. None if the cluster lacks the kind."""
        try:
            resource = self.catalog.resolve(spelling)
        except UnknownKind:
            if any(spelling.endswith(one.partition("/")[0]) for one in self.catalog.unavailable):
                raise  # Its API is down, so it may well have objects.
            return None
        if is_built_in(resource.group):
            return resource
        try:
            crd = self.send(Request("GET", CRDS.path("", resource.name)))
        except ApiError as error:
            if error.status not in (403, 404):
                raise
            return resource
        stored = (
            one["name"] for one in crd["spec"]["versions"] if one["storage"] and one["served"]
        )
        return msgspec.structs.replace(resource, version=next(stored, resource.version))


@contextlib.contextmanager
def connected(kubeconfig: str | None, context: str | None) -> Iterator[Server]:
    with tempfile.TemporaryDirectory() as folder:
        access = asyncio.run(Credentials(kubeconfig, context, Path(folder)).load())
        with contextlib.closing(SyncClient(access)) as client:
            yield Server(client)
