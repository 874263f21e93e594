"""Reading one HTTP response from a blocking socket, for the client in `sync_client`."""

import gzip
import http.client

from httptools import HttpResponseParser

from reconciler.kube.http import Response, parse_retry_after


class ResponseReader:
    """Feed it what arrives until it is `complete`. Raises HttpParserError for what is not HTTP."""

    def __init__(self) -> None:
        self.complete = False
        self.keeps_alive = False
        self._status = 0
        self._headers: dict[bytes, bytes] = {}
        self._body: list[bytes] = []
        self._parser = HttpResponseParser(self)

    def feed(self, data: bytes) -> None:
        """Empty data is the end of the connection."""
        if data:
            self._parser.feed_data(data)
        elif not self._status:
            raise http.client.RemoteDisconnected("The connection was closed without an answer")
        elif self._headers.keys() & {b"content-length", b"transfer-encoding"}:
            raise http.client.IncompleteRead(b"")
        else:
            self.complete = True

    def response(self) -> Response:
        del self._parser  # It refers to us, and no cycle should hold a body.
        headers, body = self._headers, b"".join(self._body)
        if headers.get(b"content-encoding") == b"gzip":
            body = gzip.decompress(body)
        wait, warning = headers.get(b"retry-after"), headers.get(b"warning")
        return Response(
            self._status,
            body,
            parse_retry_after(wait.decode("latin-1").strip()) if wait else None,
            warnings=[warning.decode(errors="replace")] if warning else (),
        )

    # The parser's callbacks.

    def on_header(self, name: bytes, value: bytes) -> None:
        name = name.lower()
        self._headers[name] = self._headers[name] + b"," + value if name in self._headers else value

    def on_headers_complete(self) -> None:
        if self.complete:
            raise ValueError("A second answer came to one request")
        self._status = self._parser.get_status_code()

    def on_body(self, data: bytes) -> None:
        self._body.append(data)

    def on_message_complete(self) -> None:
        if self._status < 200:  # An interim answer, which the real one follows.
            self._status, self._headers = 0, {}
        else:
            self.complete, self.keeps_alive = True, self._parser.should_keep_alive()
