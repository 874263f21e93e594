"""Calling an operator's hooks as the API server would, and standing in for a Service."""

import contextlib
import http.client
import json
import re
import socket
import ssl
import threading
import urllib.request

READY = r"Webhooks are ready, on \D*(?:127\.0\.0\.1:)?(\d+)"
UNCHECKED = ssl._create_unverified_context()


def port_of(operator):
    return int(operator.wait_for_log(READY, timeout=60)[1])


def admission(obj, old=None, operation="CREATE"):
    request = {"uid": "1", "operation": operation, "object": obj, "oldObject": old}
    return json.dumps({"kind": "AdmissionReview", "request": request}).encode()


def connect(port):
    return http.client.HTTPSConnection("127.0.0.1", port, context=UNCHECKED, timeout=60)


def post(port, path, body):
    with contextlib.closing(connect(port)) as connection:
        connection.request("POST", path, body)
        response = connection.getresponse()
        return response.status, response.read()


def probe(operator, path):
    """The status and the text of one of its HTTP endpoints."""
    address = re.search(r"Serving .* on (127\.0\.0\.1:\d+)", operator.log)
    try:
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://{address[1]}{path}", timeout=30) as answer:
            return answer.status, answer.read().decode()
    except (OSError, TypeError) as error:
        return getattr(error, "code", 0), ""


class Balancer:
    """Sends each connection to the next of the replicas that passed their last probe."""

    def __init__(self):
        self.replicas = []
        self.ready = []
        self._socket = socket.create_server(("127.0.0.1", 0))
        self.port = self._socket.getsockname()[1]
        self._closed = threading.Event()
        for work in (self._accept, self._probe):
            threading.Thread(target=work, daemon=True).start()

    def close(self):
        self._closed.set()
        self._socket.shutdown(socket.SHUT_RDWR)
        self._socket.close()

    def _probe(self):
        while not self._closed.wait(0.5):
            passed = [one for one in self.replicas if probe(one, "/readyz/webhooks")[0] == 200]
            self.ready = [one for one in passed if re.search(READY, one.log)]

    def _accept(self):
        with contextlib.suppress(OSError):
            for number in range(10**9):
                client, _ = self._socket.accept()
                threading.Thread(target=self._relay, args=[client, number], daemon=True).start()

    def _relay(self, client, number):
        ready = self.ready
        with client, contextlib.suppress(OSError, ZeroDivisionError):
            address = ("127.0.0.1", port_of(ready[number % len(ready)]))
            with socket.create_connection(address) as server:
                threading.Thread(target=_copy, args=[client, server], daemon=True).start()
                _copy(server, client)


def _copy(source, target):
    with contextlib.suppress(OSError):
        while data := source.recv(65536):
            target.sendall(data)
    with contextlib.suppress(OSError):
        target.shutdown(socket.SHUT_RDWR)
