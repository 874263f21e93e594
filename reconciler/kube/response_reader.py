"""Reading one HTTP response from the bytes that arrive, for both clients."""

import zlib

from httptools import HttpParserError, HttpParserUpgrade, HttpResponseParser

from reconciler.kube.http import Response, parse_retry_after

TRANSPORT_ERRORS = (OSError, HttpParserError, HttpParserUpgrade, zlib.error)

_GZIP = 31  # For zlib's `wbits`.


class IncompleteAnswer(OSError):
    pass


class ResponseReader:
    """Feed it what arrives until it is `complete`. Raises one of `TRANSPORT_ERRORS`."""

    def __init__(self) -> None:
        self.status = 0  # Until the headers are whole.
        self.complete = False
        self.keeps_alive = False
        self.size = 0  # Of the body that has not been taken.
        self._headers: list[tuple[bytes, bytes]] = []
        self._by_name: dict[bytes, bytes] = {}
        self._body: list[bytes] = []
        self._unzip: zlib._Decompress | None = None
        self._parser = HttpResponseParser(self)

    def feed(self, data: bytes) -> None:
        """Empty data is the end of the connection."""
        if data:
            self._parser.feed_data(data)
        elif not self.status:
            raise ConnectionResetError("The connection was closed without an answer")
        elif self._by_name.keys() & {b"content-length", b"transfer-encoding"}:
            raise IncompleteAnswer
        else:
            self.complete = True
        if self.complete and self._unzip and not self._unzip.eof:
            self.complete = False
            raise IncompleteAnswer

    def take_body(self) -> bytes:
        """What has arrived of it since the last call."""
        parts, self._body, self.size = self._body, [], 0
        return b"".join(parts)

    def response(self) -> Response:
        del self._parser  # It refers to us, and no cycle should wait for the garbage collector.
        wait, warnings = self._by_name.get(b"retry-after"), []
        if b"warning" in self._by_name:
            warnings = [text for name, text in self._headers if name.lower() == b"warning"]
        return Response(
            self.status,
            self.take_body(),
            parse_retry_after(wait.decode("latin-1").strip()) if wait else None,
            warnings=[text.decode(errors="replace") for text in warnings] if warnings else (),
        )

    # The parser's callbacks.

    def on_header(self, name: bytes, value: bytes) -> None:
        self._headers.append((name, value))
        self._by_name[name.lower()] = value

    def on_headers_complete(self) -> None:
        if self.complete:
            raise ValueError("A second answer came to one request")
        status = self._parser.get_status_code()
        if status < 200:  # An interim answer, which the real one follows.
            self._headers, self._by_name = [], {}
        else:
            self.status = status

    def on_body(self, data: bytes) -> None:
        if self._by_name.get(b"content-encoding") == b"gzip":
            data = self._unzipped(data)
        self._body.append(data)
        self.size += len(data)

    def on_message_complete(self) -> None:
        if self.status:
            self.complete, self.keeps_alive = True, self._parser.should_keep_alive()

    def _unzipped(self, data: bytes) -> bytes:
        parts = []
        while data:
            if self._unzip is None or self._unzip.eof:  # A stream may be several files in a row.
                self._unzip = zlib.decompressobj(_GZIP)
            parts.append(self._unzip.decompress(data))
            data = self._unzip.unused_data
        return b"".join(parts)
