"""When something happened that may excuse a lost Lease or a key that does not finish."""

import contextlib
import math
import threading
import time
from dataclasses import dataclass

from harness.chaos.log_lines import clock
from reconciler.errors import ApiError
from reconciler.local.client import Client

SLOW_MACHINE = "slow machine"
PROBE_INTERVAL = 0.5
# A Lease is promised while the server answers within half of the renew deadline, which is 1.5 s.
# A probe may begin up to an interval after the trouble does.
SLOW_SECONDS = 1.0

_PROBE = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": "probe"}}


@dataclass
class Disturbance:
    kind: str  # A fault's, or SLOW_MACHINE.
    replica: str | None  # None if it is not aimed at a replica as a whole.
    start: float
    end: float = math.inf

    def __str__(self) -> str:
        end = clock(self.end) if self.end < math.inf else "the end"
        return f"{clock(self.start)} to {end} {self.kind} {self.replica or ''}".rstrip()


def watch_machine(kube: Client, found: list[Disturbance], until: threading.Event) -> None:
    """Renew a Lease of our own, and note when that is slow.

    The proxies run in this process. So whatever delays the probe, be it the CPU, the disk or the
    server, would delay the renewals of a faultless replica too.
    """
    kube = kube.in_namespace("kube-public")
    due = time.monotonic() + PROBE_INTERVAL
    while not until.wait(PROBE_INTERVAL):
        with contextlib.suppress(ApiError):  # The server is down, which is a fault of its own.
            kube.apply(_PROBE | {"spec": {"holderIdentity": str(due)}})
        now = time.monotonic()
        if now - due > SLOW_SECONDS:
            found.append(Disturbance(SLOW_MACHINE, None, due, now))
        due = now + PROBE_INTERVAL
