"""What a dispatcher tells of itself. `Status` is public, as `reconciler status --json`."""

from typing import Literal

from msgspec import Struct


class Check(Struct):
    name: str
    state: Literal["ok", "degraded", "failed"]  # Only "failed" makes it unready.
    detail: str = ""


class ControllerStatus(Struct, kw_only=True):
    name: str
    kind: str | None
    started: bool
    limit: int  # Runs at once: its concurrency, or all slots.
    running: int
    waiting: int
    delayed: int
    failing: int
    runs: int
    errors: int


WorkerState = Literal["ready", "starting", "failing", "stopping", "stopped"]


class WorkerStatus(Struct, kw_only=True):
    name: str
    state: WorkerState
    pid: int | None
    slots: int
    busy: int
    waiting: int
    runs: int  # This and the CPU count from the start of its present process.
    cpu_seconds: float
    memory_bytes: int
    restarts: int
    problem: str | None


WatchState = Literal["listing", "watching", "failing"]


class WatchStatus(Struct, kw_only=True):
    resource: str
    namespace: str
    labels: str
    fields: str
    metadata_only: bool
    state: WatchState
    objects: int
    relists: int
    age_seconds: float  # Since the server last sent anything.
    problem: str | None


class LeaseStatus(Struct, kw_only=True):
    name: str
    namespace: str
    shard: int
    holder: str | None
    state: (
        Literal["catching up", "serving", "draining"] | None
    )  # None unless this replica holds it.


class HookStatus(Struct, kw_only=True):
    path: str
    running: int  # Those that wait for a worker too.
    reviews: int
    denied: int
    errors: int


class MemberStatus(Struct, kw_only=True):
    name: str
    state: Literal["reachable", "unreachable", "refused", "elsewhere"]
    server: str | None
    watches: int
    objects: int
    problem: str | None


class Status(Struct, kw_only=True):
    operator: str | None
    version: str
    pid: int
    server: str | None
    replica: str | None
    uptime_seconds: float
    ready: bool
    checks: list[Check]
    controllers: list[ControllerStatus]
    workers: list[WorkerStatus]
    watches: list[WatchStatus]
    leases: list[LeaseStatus]
    hooks: list[HookStatus] = []
    members: list[MemberStatus] = []


class NotableKey(Struct):
    controller: str
    key: str
    value: float
    note: str = ""


class Activity(Struct, kw_only=True):
    """One sample for `reconciler top`, which shows the difference between two."""

    status: Status
    bounds: list[float]
    waited: dict[str, list[int]]  # By controller, a count for each bound and one for above.
    worked: dict[str, list[int]]
    slowest: list[NotableKey]  # Seconds.
    hottest: list[NotableKey]  # Runs in about the last minute.
    failing: list[NotableKey]  # Failures in a row.
    waiting: list[NotableKey] = []  # Seconds since its handler began to wait, or it was paused.


class Explanation(Struct):
    state: str
    reason: str
    facts: list[tuple[str, str]] = []
