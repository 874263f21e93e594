"""One loopback server that plays any number of small member clusters, each under its own path."""

import contextlib
import json
import ssl
import threading
from collections.abc import Iterator
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from harness.proxy.watch_relay import chunk
from reconciler.kube.http import Request
from reconciler.kube.sync_client import SyncClient
from reconciler.local.client import Client, access_of
from reconciler.local.control_plane import LocalControlPlane
from reconciler.local.credentials import write_kubeconfig
from reconciler.manifests.member_secret import member_secret

KINDS = ("configmaps", "secrets", "services")
OBJECTS = 10  # Of each kind, in each member.


class MemberReplay(ThreadingHTTPServer):
    request_queue_size = 512

    def __init__(self, plane: LocalControlPlane) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.silent: set[str] = set()  # These take requests, and answer none.
        self.closed = threading.Event()
        self.discovery = cache(self._ask_upstream)
        self._plane, self._upstream = plane, SyncClient(access_of(plane.client))
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(plane.ca_file, plane.ca_file.with_suffix(".key"))
        self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)

    def add(self, home: Client, name: str, folder: Path) -> None:
        server, ca_file = f"https://127.0.0.1:{self.server_port}/{name}", self._plane.ca_file
        path = write_kubeconfig(
            folder / "member", server=server, ca_file=ca_file, user={"token": "any"}
        )
        home.apply(member_secret(name, {"fleet": "true"}, str(path), None))

    def _ask_upstream(self, path: str, accept: str) -> bytes:
        return self._upstream.send(Request("GET", path, accept=accept)).body


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: MemberReplay

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        (member, *parts), query = url.path.split("/")[1:], dict(parse_qsl(url.query))
        if member in self.server.silent:
            self.server.closed.wait()
        elif "watch" in query:
            self._begin("Transfer-Encoding", "chunked")
            self.server.closed.wait(float(query.get("timeoutSeconds", 3600)))
            self.wfile.write(chunk(b""))
        elif parts[-1] == "kube-system":
            self._answer(json.dumps({"metadata": {"uid": member}}).encode())
        elif parts[-1] in KINDS:
            place = {"namespace": parts[-2], "resourceVersion": "1"}
            items = [
                {"metadata": {"name": f"o{it}", "uid": f"{member}-{it}", **place}}
                for it in range(OBJECTS)
            ]
            self._answer(
                json.dumps({"metadata": {"resourceVersion": "1"}, "items": items}).encode()
            )
        else:
            self._answer(self.server.discovery("/" + "/".join(parts), self.headers["Accept"]))

    def _answer(self, body: bytes) -> None:
        self._begin("Content-Length", str(len(body)))
        self.wfile.write(body)

    def _begin(self, header: str, value: str) -> None:
        self.send_response_only(200)
        self.send_header("Content-Type", "application/json")
        self.send_header(header, value)
        self.end_headers()

    def handle(self) -> None:
        with contextlib.suppress(OSError):  # The operator has been stopped.
            super().handle()


@contextlib.contextmanager
def replayed_members(plane: LocalControlPlane) -> Iterator[MemberReplay]:
    with MemberReplay(plane) as server:
        threading.Thread(target=server.serve_forever, args=[0.2], daemon=True).start()
        try:
            yield server
        finally:
            server.closed.set()
            server.shutdown()
