"""Measures the workers' blocking HTTP client beside urllib3's pool, on a local API server.

Run it with `.venv/bin/python -m harness.http_clients`. Every time is CPU time of the client's
process. The clients take turns, so a machine whose speed drifts treats both alike.
"""

import itertools
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial

import urllib3

from reconciler.kube.access import Access
from reconciler.kube.endpoint import CONNECT_TIMEOUT, SOCKET_OPTIONS, Endpoint
from reconciler.kube.http import Request, Response, Retries, parse_retry_after
from reconciler.kube.patches import MERGE_PATCH
from reconciler.kube.sync_client import SyncClient
from reconciler.local.control_plane import LocalControlPlane

Send = Callable[[Request], Response]

TURNS = 21
REQUESTS_IN_A_TURN = 50
LONE_PAUSE = 0.005
PATH = "/api/v1/namespaces/default/configmaps/measured"

# What an import adds to the modules that a worker has with either client.
_IMPORT = """
import time, psutil, zmq, reconciler.api.context, reconciler.kube.endpoint
process = psutil.Process()
memory, started = process.memory_info().rss, time.process_time()
import {module}
print((time.process_time() - started) * 1000, (process.memory_info().rss - memory) / 2**20)
"""

_edits = itertools.count()


def through_urllib3(access: Access) -> Send:
    """The same TLS, headers, retry policy and `Response`, on the least that urllib3 needs."""
    endpoint = Endpoint(access)
    server, common = endpoint.server, endpoint.headers(access)
    pool = urllib3.HTTPSConnectionPool(
        server.host, server.port, ssl_context=endpoint.tls, socket_options=SOCKET_OPTIONS
    )

    def send(request: Request) -> Response:
        retries = Retries(request, now=time.monotonic())
        raw = pool.urlopen(
            request.method,
            request.target,
            request.body,
            common | {"Accept": request.accept, "Content-Type": request.content_type},
            retries=False,
            redirect=False,
            assert_same_host=False,
            timeout=urllib3.Timeout(connect=CONNECT_TIMEOUT, read=request.timeout),
        )
        wait = parse_retry_after(raw.headers.get("Retry-After"))
        response = Response(raw.status, raw.data, wait, warnings=raw.headers.getlist("Warning"))
        retries.delay_after(response, now=time.monotonic())
        return retries.conclude(response)

    return send


def microseconds_per_patch(send: Send, pause: float) -> list[float]:
    spent = []
    for _ in range(REQUESTS_IN_A_TURN):
        body = json.dumps({"data": {"seen": str(next(_edits))}}).encode()
        request = Request("PATCH", PATH, {"fieldManager": "measure"}, body, MERGE_PATCH)
        if pause:
            time.sleep(pause)
        started = time.process_time()
        response = send(request)
        spent.append((time.process_time() - started) * 1e6)
        response.raise_for_status(request)
    return [statistics.median(spent)]


def cost_of_import(module: str) -> list[float]:
    output = subprocess.check_output([sys.executable, "-P", "-c", _IMPORT.format(module=module)])
    return [float(word) for word in output.split()]


def compare(
    labels: list[str], ours: Callable[[], list[float]], theirs: Callable[[], list[float]]
) -> None:
    """Print a row for each figure that the two return: its medians over the turns."""
    turns: dict[object, list[list[float]]] = {ours: [], theirs: []}
    for turn in range(TURNS):
        for measure in (ours, theirs) if turn % 2 else (theirs, ours):
            turns[measure].append(measure())
    for column, label in enumerate(labels):
        one, other = (statistics.median(row[column] for row in rows) for rows in turns.values())
        print(f"{label:28}{one:10.1f}{other:10.1f}{other / one:10.2f}", flush=True)


def main() -> None:
    with LocalControlPlane() as plane:
        metadata, data = {"name": "measured"}, {"spec": "x" * 500}
        plane.client.create(
            {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}
        )
        token, authority = f"Bearer {plane.token}", str(plane.ca_file)
        access = Access(server=plane.server, authorization=token, ca_file=authority)
        senders = SyncClient(access).send, through_urllib3(access)
        print(f"{'':28}{'ours':>10}{'urllib3':>10}{'ratio':>10}")
        for label, pause in (("PATCH, back to back (µs)", 0), ("PATCH, alone (µs)", LONE_PAUSE)):
            compare([label], *(partial(microseconds_per_patch, send, pause) for send in senders))
    modules = "reconciler.kube.sync_client", "urllib3"
    compare(["Import (ms)", "Import (MiB)"], *(partial(cost_of_import, name) for name in modules))


if __name__ == "__main__":
    main()
