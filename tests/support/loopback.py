"""Small servers for what a real API server cannot be made to do."""

import contextlib
import select
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from reconciler.kube.access import Access


def admin_access(plane, **changes):
    fields = {"server": plane.server, "ca_file": str(plane.ca_file)}
    return Access(**fields | {"authorization": f"Bearer {plane.token}"} | changes)


def certificate_access(plane):
    cert, key = str(plane.client_cert_file), str(plane.client_key_file)
    return admin_access(plane, authorization=None, cert_file=cert, key_file=key)


def answer(status=200, body=b"{}", **headers):
    def act(handler):
        handler.send_response(status)
        for name, value in ({"Content_Length": len(body)} | headers).items():
            handler.send_header(name.replace("_", "-"), str(value))
        handler.end_headers()
        handler.wfile.write(body)

    return act


def hang_up(handler):
    handler.close_connection = True
    handler.connection.shutdown(socket.SHUT_RDWR)


def stall(handler):
    handler.close_connection = True
    handler.rfile.read(1)  # Until the client gives up.


def tunnel(handler):
    host, _, port = handler.path.rpartition(":")
    assert host == "127.0.0.1"
    handler.close_connection = True
    with socket.create_connection((host, int(port))) as upstream:
        handler.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        other = {upstream: handler.connection, handler.connection: upstream}
        while data := (ready := select.select(list(other), [], [])[0][0]).recv(65536):
            other[ready].sendall(data)


def in_turn(*acts):
    return lambda handler: [act(handler) for act in acts]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def respond(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append(
            SimpleNamespace(
                path=self.path, headers=self.headers, body=body, peer=self.client_address
            )
        )
        script = self.server.script
        with contextlib.suppress(OSError):
            (script.pop(0) if len(script) > 1 else script[0])(self)

    do_GET = do_POST = do_PUT = do_DELETE = do_CONNECT = respond

    def log_message(self, *args):
        pass


class Scripted(ThreadingHTTPServer):
    """Plays its acts in order, one for each request, and repeats the last."""

    request_queue_size = 256

    def __init__(self, *script, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.script, self.seen = list(script), []
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.access = Access(server=self.url)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()
