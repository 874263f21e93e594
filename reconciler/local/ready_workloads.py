"""Standing in for the controllers and nodes that a local control plane lacks."""

import contextlib
import http.client
import queue
import socket
import ssl
import threading
import time
from typing import Self
from urllib.parse import urlsplit

import msgspec

from reconciler.errors import ApiError
from reconciler.kube.patches import MERGE_PATCH
from reconciler.local.client import Client, access_of
from reconciler.objects.builtin_kinds import builtin_kinds
from reconciler.objects.resource import ResourceType
from reconciler.objects.values import Object
from reconciler.workloads.pretending import pretended_status
from reconciler.workloads.readiness import readiness_of

DELAY = 1.0
NOTICE = (
    "No Pod runs here. Workloads are pretended to become ready after a second, unless you pass "
    "--no-ready-workloads."
)
_KINDS = {
    *("deployments.apps", "statefulsets.apps", "daemonsets.apps", "replicasets.apps"),
    *("jobs.batch", "pods", "persistentvolumeclaims", "services"),
}


def would_become_ready(resource: str, obj: Object) -> bool:
    if resource not in _KINDS or obj["metadata"].get("deletionTimestamp"):
        return False
    return not obj["spec"].get("suspend") and readiness_of(obj).state == "Progressing"


class ReadyWorkloads:
    """Makes each workload ready that has been progressing, unchanged, for a second.

    `admin` is a local control plane's client. No kubeconfig leads here, so no real cluster does.
    """

    def __init__(self, admin: Client) -> None:
        self._admin = admin
        self._due: queue.Queue[tuple[float, ResourceType, Object] | None] = queue.Queue()
        self._sockets: set[socket.socket] = set()
        self._stopping = threading.Event()

    def __enter__(self) -> Self:
        watched = {one.type.name: one.type for one in builtin_kinds() if one.type.name in _KINDS}
        for resource in watched.values():
            threading.Thread(target=self._watch, args=(resource,), daemon=True).start()
        self._writer = threading.Thread(target=self._write, daemon=True)
        self._writer.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stopping.set()
        self._due.put(None)
        for open_socket in list(self._sockets):
            with contextlib.suppress(OSError):
                socket.socket.shutdown(open_socket, socket.SHUT_RDWR)
        self._writer.join()

    def _watch(self, resource: ResourceType) -> None:
        """A watch that names no version begins with every object, so a break loses nothing."""
        access = access_of(self._admin)
        address, headers = (
            urlsplit(access.server).netloc,
            {"Authorization": access.authorization or ""},
        )
        context = ssl.create_default_context(cafile=access.ca_file)
        while not self._stopping.is_set():
            connection = http.client.HTTPSConnection(address, context=context)
            with contextlib.suppress(OSError, ValueError, http.client.HTTPException):
                connection.request("GET", f"{resource.path()}?watch=true", headers=headers)
                self._sockets.add(connection.sock)
                for line in () if self._stopping.is_set() else connection.getresponse():
                    self._note(resource, msgspec.json.decode(line))
            self._sockets.discard(connection.sock)
            connection.close()
            self._stopping.wait(0.5)

    def _note(self, resource: ResourceType, event: Object) -> None:
        if event.get("type") in ("ADDED", "MODIFIED"):
            obj = event["object"]
            if would_become_ready(resource.name, obj):
                self._due.put((time.monotonic() + DELAY, resource, obj))

    def _write(self) -> None:
        while (due := self._due.get()) and not self._stopping.wait(due[0] - time.monotonic()):
            _, resource, obj = due
            metadata = obj["metadata"]
            path = resource.path(metadata["namespace"], metadata["name"], "status")
            # If the object has changed since, this is refused, and its newer state is in line.
            pin = {"resourceVersion": metadata["resourceVersion"]}
            body = {"metadata": pin, "status": pretended_status(obj, is_well=True)}
            with contextlib.suppress(ApiError):
                self._admin.request("PATCH", path, body, content_type=MERGE_PATCH)
