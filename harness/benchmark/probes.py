"""How long /healthz takes, which no step of the dispatcher's loop can exceed by much."""

import contextlib
import http.client
import math
import threading
import time
from collections.abc import Iterator

from harness.benchmark.subject import Subject

PROBES = "--health-probe-bind-address=127.0.0.1:0"
LONGEST_WAIT = 30


@contextlib.contextmanager
def probing(subject: Subject) -> Iterator[list[float]]:
    """Gives the seconds of each probe, which are infinite for one that got no answer."""
    address = subject.wait_for_log(r"/readyz on (\S+)\.\s")[1]
    waits: list[float] = []
    done = threading.Event()

    def probe() -> None:
        while not waits or not done.wait(0.005):
            waits.append(_ask(address))
            if waits[-1] == math.inf:
                return  # None can be slower, and the port may no longer be the runtime's.

    thread = threading.Thread(target=probe)
    thread.start()
    try:
        yield waits
    finally:
        done.set()
        thread.join()


def _ask(address: str) -> float:
    with contextlib.closing(http.client.HTTPConnection(address, timeout=LONGEST_WAIT)) as client:
        began = time.monotonic()
        try:
            client.request("GET", "/healthz")
            client.getresponse().read()
        except (OSError, http.client.HTTPException):
            return math.inf
        return time.monotonic() - began
