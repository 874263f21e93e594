"""The part of the cluster that one play has touched: reading it, and helping it come to rest."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import msgspec

from reconciler.errors import ApiError
from reconciler.kube.http import Request, Response
from reconciler.kube.patches import MERGE_PATCH
from reconciler.kube.redact import SecretValues
from reconciler.local.client import Client
from reconciler.local.ready_workloads import would_become_ready
from reconciler.objects.urls import Locator, locator_of
from reconciler.objects.values import Object
from reconciler.wire.trials import JournalLine, read_journal

NAMESPACE_PREFIX = "shake-"
NAMESPACES = Locator("", "v1", "namespaces")

_OF_THE_CLUSTER = {"orphan", "foregroundDeletion", "kubernetes.io/pvc-protection"}
_IN_BACKGROUND = {"propagationPolicy": "Background"}

Objects = dict[Locator, Object]


class StoryClient(Client):
    """The `kube` of a story. It notes what the story writes."""

    def __init__(self, admin: Client, namespace: str, secrets: SecretValues) -> None:
        vars(self).update(vars(admin.in_namespace(namespace)))
        self.written: list[JournalLine] = []
        self._secrets = secrets

    def _send(self, request: Request, retry: bool) -> Response:
        at = locator_of(request.path)
        if at and at.resource == "secrets" and request.body:
            self._secrets.note(request.body)
        response = super()._send(request, retry)
        self._secrets.note_if_secret(response.body)
        if at and response.ok and request.method != "GET":
            is_new = response.status == 201 and not at.subresource
            if is_new:
                at = at._replace(
                    name=msgspec.json.decode(response.body)["metadata"].get("name", "")
                )
            self.written.append(JournalLine(0, request.method, at, is_new=is_new))
        return response


class Scene:
    """In the play's namespace, all objects of each written kind. Outside, the written objects."""

    def __init__(self, admin: Client, folder: Path, secrets: SecretValues) -> None:
        self._admin, self._folder, self._secrets = admin, folder, secrets
        metadata = {"generateName": NAMESPACE_PREFIX}
        made = admin.create({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
        self.namespace: str = made["metadata"]["name"]
        self.kube = StoryClient(admin, self.namespace, secrets)
        self._seen_uids: set[str] = set()

    def journal(self) -> list[JournalLine]:
        """The operator's writes. One that watches all namespaces may meet those of other plays."""
        return [one for one in read_journal(self._folder) if not self._is_another_plays(one.at)]

    def written(self) -> list[JournalLine]:
        return [*self.kube.written, *self.journal()]

    def outside(self) -> list[JournalLine]:
        return [one for one in self.written() if not self._is_inside(one.at)]

    def objects(self) -> Objects:
        places = (one.at._replace(subresource="") for one in self.written())
        wanted = (it.collection if it.namespace == self.namespace else it for it in places)
        # One version of a kind is enough, and the story's comes first.
        once = {it._replace(version=""): it for it in reversed(list(wanted))}
        found = {at: obj for place in once.values() for at, obj in self._read(place)}
        self._seen_uids.update(obj["metadata"]["uid"] for obj in found.values())
        return found

    def help_along(self, objects: Objects, ready_workloads: bool) -> list[str]:
        """What the cluster's controllers have yet to do. It stands in for slow or absent ones."""
        gone = self._seen_uids - {obj["metadata"]["uid"] for obj in objects.values()}
        left = []
        for at, obj in objects.items():
            metadata, name = obj["metadata"], f"{obj['kind']} {at.name}"
            is_deleting = "deletionTimestamp" in metadata
            finalizers = set(metadata.get("finalizers") or ())
            owners = {one["uid"] for one in metadata.get("ownerReferences") or ()}
            if is_deleting and at.resource == "namespaces":
                left += [f"{name} is being deleted"] * self._empty(at, objects)
            elif finalizers & _OF_THE_CLUSTER if is_deleting else owners & gone:
                left.append(f"{name} is being deleted")
            elif ready_workloads and would_become_ready(at.resource, obj):
                with contextlib.suppress(ApiError):
                    self._admin.make_ready(obj)
                left.append(f"{name} keeps becoming unready")
        return left

    def delete_what_the_story_made(self) -> None:
        for one in reversed(self.kube.written):
            if one.is_new:
                self._try("DELETE", one.at.path, _IN_BACKGROUND)

    def clear(self) -> None:
        """Leave nothing that the next play could meet. The operator must be gone."""
        made = {one.at for one in self.written() if one.is_new}
        doomed = {
            at: it
            for at, it in self.objects().items()
            if at in made or at.namespace == self.namespace
        }
        for at, obj in doomed.items():
            self._try("DELETE", at.path, _IN_BACKGROUND)
            if obj["metadata"].get("finalizers"):
                self._try("PATCH", at.path, {"metadata": {"finalizers": None}}, MERGE_PATCH)
        own = NAMESPACES._replace(name=self.namespace)
        self._try("DELETE", own.path, None)
        for at in (*doomed, own):
            if at.resource == "namespaces":
                self._empty(at, {})

    def _empty(self, namespace: Locator, objects: Objects) -> bool:
        """The namespace controller would take five seconds. False if a finalizer holds it up."""
        inside = {at: obj for at, obj in objects.items() if at.namespace == namespace.name}
        undeleted = [at for at, obj in inside.items() if "deletionTimestamp" not in obj["metadata"]]
        for at in undeleted:
            self._try("DELETE", at.path, _IN_BACKGROUND)
        for _, obj in () if inside else self._read(namespace):
            if obj["spec"].get("finalizers"):
                self._try("PUT", f"{namespace.path}/finalize", obj | {"spec": {}})
                return True
        return bool(undeleted)

    def _read(self, place: Locator) -> Iterator[tuple[Locator, Object]]:
        try:
            answer = msgspec.json.decode(body := self._admin.request("GET", place.path))
        except ApiError as error:
            if error.status in (404, 405):  # It is gone, or of a kind that is never stored.
                return
            raise
        self._secrets.note_if_secret(body)
        kind = {"apiVersion": answer["apiVersion"], "kind": answer["kind"].removesuffix("List")}
        for obj in [answer] if place.name else answer["items"]:
            yield place._replace(name=obj["metadata"]["name"]), kind | obj

    def _try(
        self, method: str, path: str, body: object, content_type: str = "application/json"
    ) -> None:
        with contextlib.suppress(ApiError):  # It has gone meanwhile, or a hook protects it.
            self._admin.request(method, path, body, content_type=content_type)

    def _is_inside(self, at: Locator) -> bool:
        is_reviews = not at.name and at.plural.endswith("reviews")
        return is_reviews or _namespace_of(at) == self.namespace

    def _is_another_plays(self, at: Locator) -> bool:
        namespace = _namespace_of(at)
        is_a_plays = namespace.startswith(NAMESPACE_PREFIX) and len(namespace) == len(
            self.namespace
        )
        return is_a_plays and namespace != self.namespace


def _namespace_of(at: Locator) -> str:
    return at.name if at.resource == "namespaces" else at.namespace
