"""A loopback server that lists and streams samples faster than a real one can store them."""

import contextlib
import json
import ssl
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from harness.benchmark.samples import GROUP, name_of
from harness.proxy.watch_relay import chunk
from reconciler.kube.access import Access
from reconciler.kube.http import Request
from reconciler.kube.sync_client import SyncClient
from reconciler.local.control_plane import LocalControlPlane
from reconciler.local.credentials import write_kubeconfig

_EXPIRED = {"type": "ERROR", "object": {"kind": "Status", "code": 410, "reason": "Expired"}}


class Replay:
    """Copies of one stored object, at revision 1. Each pass of edits raises them all by one."""

    def __init__(self, model: dict[str, Any], objects: int, passes: int = 0) -> None:
        self.namespace: str = model["metadata"]["namespace"]
        self.watching = threading.Event()
        self.released = threading.Event()
        self.closed = threading.Event()
        self._model = model
        self._objects = objects
        self._template = self._make_template()
        self._items = [self._render(index, 1) for index in range(objects)]
        self._relisted: list[bytes] = []
        # One HTTP chunk for each event, as the API server sends them.
        self._stream = b"".join(
            chunk(b'{"type":"MODIFIED","object":%b}\n' % self._render(index, revision))
            for revision in range(2, passes + 2)
            for index in range(objects)
        )

    def prepare_relist(self) -> None:
        self._relisted = [self._render(index, 2) for index in range(self._objects)]

    def expire(self) -> None:
        """In place of the edits, force that relist, in which every object has changed."""
        self._items, self._relisted = self._relisted, self._items
        self._stream = chunk(json.dumps(_EXPIRED).encode() + b"\n")
        self.released.set()

    def page(self, start: int, limit: int) -> bytes:
        end = min(start + (limit or self._objects), self._objects)
        version = json.loads(self._items[-1])["metadata"]["resourceVersion"]
        metadata = {"resourceVersion": version, "continue": str(end) * (end < self._objects)}
        head = json.dumps({"apiVersion": f"{GROUP}/v1", "kind": "SampleList", "metadata": metadata})
        return b'%b,"items":[%b]}' % (head[:-1].encode(), b",".join(self._items[start:end]))

    def take_stream(self) -> bytes:
        stream, self._stream = self._stream, b""
        return stream

    def _make_template(self) -> bytes:
        text = json.dumps(
            {
                **self._model,
                "metadata": self._model["metadata"]
                | {"name": "%(name)b", "uid": "%(uid)b", "resourceVersion": "%(version)d"}
                | {"generation": "<revision>"},
                "spec": self._model["spec"] | {"index": "<index>", "revision": "<revision>"},
            },
            separators=(",", ":"),
        )
        return text.replace('"<index>"', "%(index)d").replace('"<revision>"', "%(rev)d").encode()

    def _render(self, index: int, revision: int) -> bytes:
        return self._template % {
            b"name": name_of(index).encode(),
            b"uid": b"00000000-0000-4000-8000-%012d" % index,
            b"version": revision * self._objects + index,
            b"index": index,
            b"rev": revision,
        }


@contextlib.contextmanager
def serving(replay: Replay, plane: LocalControlPlane, kubeconfig: Path) -> Iterator[None]:
    """With the control plane's certificate, and its answers to every other question."""

    class ReplayHandler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_GET(self) -> None:
            url = urlsplit(self.path)
            query = dict(parse_qsl(url.query))
            if not url.path.endswith("/samples"):
                self._forward(url.path)
            elif "watch" in query:
                self._watch(float(query.get("timeoutSeconds", 3600)))
            else:
                start, limit = (int(query.get(name, 0)) for name in ("continue", "limit"))
                self._answer(200, replay.page(start, limit))

        def _forward(self, path: str) -> None:
            accept = self.headers.get("Accept", "application/json")
            response = upstream.send(Request("GET", path, accept=accept))
            self._answer(response.status, response.body)

        def _watch(self, seconds: float) -> None:
            self._begin(200, "Transfer-Encoding", "chunked")
            replay.watching.set()
            if replay.released.wait(seconds):
                self.wfile.write(replay.take_stream())
                replay.closed.wait(seconds)
            self.wfile.write(chunk(b""))

        def _answer(self, status: int, body: bytes) -> None:
            self._begin(status, "Content-Length", str(len(body)))
            self.wfile.write(body)

        def _begin(self, status: int, header: str, value: str) -> None:
            self.send_response_only(status)
            self.send_header("Content-Type", "application/json")
            self.send_header(header, value)
            self.end_headers()

        def handle(self) -> None:
            with contextlib.suppress(OSError):  # The runtime has been stopped.
                super().handle()

    token = f"Bearer {plane.token}"
    upstream = SyncClient(
        Access(server=plane.server, authorization=token, ca_file=str(plane.ca_file))
    )
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(plane.ca_file, plane.ca_file.with_suffix(".key"))
    with ThreadingHTTPServer(("127.0.0.1", 0), ReplayHandler) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        address = f"https://127.0.0.1:{server.server_port}"
        write_kubeconfig(kubeconfig, server=address, ca_file=plane.ca_file, user={"token": "any"})
        threading.Thread(target=server.serve_forever, args=[0.2], daemon=True).start()
        try:
            yield
        finally:
            replay.closed.set()
            replay.released.set()
            server.shutdown()
            upstream.close()
