"""The requests of a list and a watch, and the reading of a watch's stream."""

import msgspec

from reconciler.errors import ApiError, Unreadable
from reconciler.kube.http import BUSY_SERVER_TIMEOUT, ApiStatus, Request, Response, error_from

PAGE_SIZE = 500
PAGE_BYTES = 8 * 2**20
LIST_TIMEOUT = 65  # The server gives up after 60 s.
WATCH_GRACE = 5  # After the server should have ended a watch, it counts as stalled.
MAX_LINE_BYTES = 128 * 2**20

_METADATA = "application/json;as=PartialObjectMetadata{};g=meta.k8s.io;v=v1,application/json"


class PageSize:
    """How many objects to ask for, so that a page stays within a bound in bytes."""

    def __init__(self, most: int = PAGE_SIZE) -> None:
        self.objects = self._most = most
        self._bytes = PAGE_BYTES

    @property
    def max_bytes(self) -> int | None:
        """None when there is no less to ask for: one object, or a server that ignores limits."""
        return self._bytes if self.objects > 1 else None

    def learn_from(self, response: Response) -> None:
        if response.too_large:
            self.objects = max(self.objects // 8, 1)
        elif response.ok and len(response.body) < self._bytes // 4:
            self.objects = min(self.objects * 2, self._most)

    def hurry(self) -> None:
        """The list's snapshot expired. Fewer, larger pages finish sooner."""
        self.objects, self._most, self._bytes = self.objects * 4, self._most * 4, self._bytes * 4


class Collection:
    def __init__(self, path: str, labels: str, fields: str, metadata_only: bool) -> None:
        self._path = path
        selectors = {"labelSelector": labels, "fieldSelector": fields}
        self._selectors = {name: text for name, text in selectors.items() if text}
        self._accept = _METADATA if metadata_only else "application/json"

    def page(self, size: PageSize, token: str) -> Request:
        """No resourceVersion is named, so the list is consistent and never goes back in time."""
        query = (
            self._selectors | {"limit": str(size.objects)} | ({"continue": token} if token else {})
        )
        accept = self._accept.format("List")
        return Request(
            "GET", self._path, query, accept=accept, timeout=LIST_TIMEOUT, max_bytes=size.max_bytes
        )

    def probe(self, size: PageSize) -> Request:
        """The server's current version, and some metadata. RBAC may insist on the selectors."""
        query = self._selectors | {"limit": str(size.objects)}
        accept = _METADATA.format("List")
        return Request(
            "GET",
            self._path,
            query,
            accept=accept,
            timeout=BUSY_SERVER_TIMEOUT,
            max_bytes=size.max_bytes,
        )

    def watch(self, version: str, seconds: int) -> Request:
        query = self._selectors | {
            "watch": "true",
            "resourceVersion": version,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": str(seconds),
        }
        accept = self._accept.format("")
        return Request("GET", self._path, query, accept=accept, timeout=seconds + WATCH_GRACE)


class Lines:
    """Whole lines out of a stream's chunks."""

    def __init__(self) -> None:
        self._partial: list[bytes] = []
        self._size = 0

    def feed(self, chunk: bytes) -> list[bytes]:
        *lines, rest = chunk.split(b"\n")
        if self._size + len(lines[0] if lines else rest) > MAX_LINE_BYTES:
            raise Unreadable(f"a line is longer than {MAX_LINE_BYTES >> 20} MiB")
        if lines and self._partial:
            lines[0] = b"".join([*self._partial, lines[0]])
            self._partial, self._size = [], 0
        if rest:
            self._partial.append(rest)
            self._size += len(rest)
        return lines


def stream_error(request: Request, body: bytes) -> ApiError:
    """The error that an ERROR event stands for."""
    try:
        status = msgspec.json.decode(body, type=ApiStatus)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        return Unreadable(str(error))
    retry_after = status.details.retry_after_seconds if status.details else None
    return error_from(request, Response(status.code, body, retry_after))
