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


class Pager:
    """Walks through the pages of one list, without I/O, and keeps each within a bound in bytes.

    Send `request`. If it `accepts` the response, read that page and `turn_to` the next.
    """

    def __init__(self, whole: Request, most: int = PAGE_SIZE) -> None:
        self.objects = self._most = most  # How many to ask for.
        self.token = ""  # Empty before the first page.
        self._whole = whole
        self._bytes = PAGE_BYTES

    @property
    def request(self) -> Request:
        query = self._whole.query | {"limit": str(self.objects)}
        if self.token:
            query["continue"] = self.token
        # One object cannot be divided, and neither can the list of a server that ignores limits.
        max_bytes = self._bytes if self.objects > 1 else None
        return msgspec.structs.replace(self._whole, query=query, max_bytes=max_bytes)

    def accepts(self, response: Response) -> bool:
        """False asks for another request, and after a 410 the earlier pages are void.

        Raises ApiError for any other failure.
        """
        if response.too_large:
            self.objects = max(self.objects // 8, 1)
            return False
        if response.status == 410 and self.token:
            # The list's snapshot has expired. Fewer, larger pages finish sooner.
            self.token, self.objects = "", self.objects * 4
            self._most, self._bytes = self._most * 4, self._bytes * 4
            return False
        if not response.ok:
            raise error_from(self.request, response)
        if len(response.body) < self._bytes // 4:
            self.objects = min(self.objects * 2, self._most)
        return True

    def turn_to(self, token: str) -> bool:
        """Takes a page's `continue`. False if that page was the last."""
        self.token = token
        return bool(token)


class Collection:
    """The objects under one path that match the selectors."""

    def __init__(self, path: str, labels: str, fields: str, metadata_only: bool) -> None:
        self._path = path
        selectors = {"labelSelector": labels, "fieldSelector": fields}
        self._selectors = {name: text for name, text in selectors.items() if text}
        self._accept = _METADATA if metadata_only else "application/json"

    def list(self) -> Request:
        """No resourceVersion is named, so the list is consistent and never goes back in time."""
        accept = self._accept.format("List")
        return Request("GET", self._path, self._selectors, accept=accept, timeout=LIST_TIMEOUT)

    def probe(self) -> Request:
        """The server's current version, and some metadata. RBAC may insist on the selectors."""
        accept, timeout = _METADATA.format("List"), BUSY_SERVER_TIMEOUT
        return Request("GET", self._path, self._selectors, accept=accept, timeout=timeout)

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
