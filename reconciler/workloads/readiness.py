"""Whether an object has done what it was made for.

The rules are those of kstatus, by which Helm and Flux judge. They differ where kstatus calls an
object current that a later stage could not use yet, such as a Job that still runs.
"""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple

from reconciler.objects.conditions import OBSERVED, READY, STALLED, condition_of
from reconciler.objects.resource import is_built_in
from reconciler.objects.values import Object
from reconciler.typed.conversion import AnyObject, to_manifest

NO_DEADLINE = 2**31 - 1  # With this `progressDeadlineSeconds`, no progress is reported.
SECONDS_TO_SCHEDULE = 15


class Readiness(NamedTuple):
    state: Literal["Ready", "Progressing", "Failed"]
    message: str

    def __bool__(self) -> bool:
        """So `if readiness(obj):` means what it seems to."""
        return self.state == "Ready"


_READY = Readiness("Ready", "is ready")


def readiness(obj: AnyObject | None) -> Readiness:
    """Judge an object as it was read. None, which `get` gives for none, is progressing."""
    return _progressing("does not exist") if obj is None else readiness_of(to_manifest(obj))


def readiness_of(manifest: Object) -> Readiness:
    metadata, status = manifest["metadata"], _part(manifest, "status")
    generation, group = metadata.get("generation"), group_of(manifest)
    if metadata.get("deletionTimestamp"):
        return _progressing("is being deleted")
    must_be_seen = group == "apps" and manifest["kind"] != "ControllerRevision"
    observed = status.get(OBSERVED, 0 if must_be_seen else generation)
    if generation and type(observed) is int and observed != generation:
        return _progressing("has not been seen by its controller yet")
    if _is_true(status, "Reconciling"):
        return _progressing(_quoting("is being reconciled", condition_of(status, "Reconciling")))
    if _is_true(status, STALLED) and _is_current(condition_of(status, STALLED), generation):
        return _failed("has stalled", condition_of(status, STALLED))
    if rule := _RULES.get((group, manifest["kind"])):
        return rule(_part(manifest, "spec"), status, metadata)
    if generation and not status and not is_built_in(group):
        return _progressing("has no status yet")
    ready = condition_of(status, READY)
    if not _is_current(ready, generation):
        return _progressing("has not been seen by its controller yet")
    is_ready = ready.get("status", "True") == "True"
    return _READY if is_ready else _progressing(_quoting("is not ready", ready))


def fails_with_time(manifest: Object) -> bool:
    """Whether its verdict may change although the object does not."""
    scheduled = condition_of(_part(manifest, "status"), "PodScheduled")
    return manifest["kind"] == "Pod" and scheduled.get("reason") == "Unschedulable"


def group_of(manifest: Object) -> str:
    return str(manifest["apiVersion"]).rpartition("/")[0]


def _deployment(spec: Object, status: Object, metadata: Object) -> Readiness:
    progress, wanted = condition_of(status, "Progressing"), spec.get("replicas", 1)
    if progress.get("reason") == "ProgressDeadlineExceeded":
        return _failed("has made no progress within its deadline", {})
    counts = {
        "updatedReplicas": "updated",
        "readyReplicas": "ready",
        "availableReplicas": "available",
    }
    if (short := _counted(status, wanted, counts)) is not None:
        return short
    has_deadline = spec.get("progressDeadlineSeconds", NO_DEADLINE) != NO_DEADLINE
    is_rolled_out = progress.get("reason") == "NewReplicaSetAvailable" or not has_deadline
    return _READY if is_rolled_out and _is_true(status, "Available") else _progressing("rolls out")


def _stateful_set(spec: Object, status: Object, metadata: Object) -> Readiness:
    strategy, wanted = _part(spec, "updateStrategy"), spec.get("replicas", 1)
    if strategy.get("type") == "OnDelete":  # Somebody else decides when its Pods are replaced.
        return _READY
    if (short := _counted(status, wanted, {"readyReplicas": "ready"})) is not None:
        return short
    partition = _part(strategy, "rollingUpdate").get("partition")
    to_update, updated = wanted - (partition or 0), status.get("updatedReplicas", 0)
    if partition is not None:
        return _READY if updated >= to_update else _too_few(updated, to_update, "updated")
    is_same = status.get("currentRevision") == status.get("updateRevision")
    is_done = is_same and status.get("currentReplicas", 0) >= wanted
    return _READY if is_done else _progressing("rolls out")


def _daemon_set(spec: Object, status: Object, metadata: Object) -> Readiness:
    counts = {
        "currentNumberScheduled": "scheduled",
        "updatedNumberScheduled": "updated",
        "numberReady": "ready",
        "numberAvailable": "available",
    }
    short = _counted(status, status.get("desiredNumberScheduled", 0), counts)
    return _READY if short is None else short


def _replica_set(spec: Object, status: Object, metadata: Object) -> Readiness:
    if _is_true(status, "ReplicaFailure"):
        return _progressing(_quoting("cannot make Pods", condition_of(status, "ReplicaFailure")))
    counts = {
        "fullyLabeledReplicas": "made",
        "readyReplicas": "ready",
        "availableReplicas": "available",
    }
    short = _counted(status, spec.get("replicas", 1), counts)
    return _READY if short is None else short


def _pod(spec: Object, status: Object, metadata: Object) -> Readiness:
    phase, scheduled = status.get("phase"), condition_of(status, "PodScheduled")
    if phase == "Succeeded" or (phase == "Running" and _is_true(status, READY)):
        return _READY
    if phase == "Failed":
        return _failed("has failed", status)
    for container in status.get("containerStatuses") or ():
        if _part(_part(container, "state"), "waiting").get("reason") == "CrashLoopBackOff":
            return _failed(f"has a container that keeps crashing, {container.get('name')}", {})
    if scheduled.get("reason") == "Unschedulable" and (born := metadata.get("creationTimestamp")):
        age = datetime.now(UTC) - datetime.fromisoformat(born)
        if age.total_seconds() > SECONDS_TO_SCHEDULE:
            return _failed("cannot be scheduled", scheduled)
        return _progressing(_quoting("waits for a node", scheduled))
    return _progressing("runs, but is not ready" if phase == "Running" else "has not started")


def _job(spec: Object, status: Object, metadata: Object) -> Readiness:
    if _is_true(status, "Failed"):
        return _failed("has failed", condition_of(status, "Failed"))
    if _is_true(status, "Complete"):
        return Readiness("Ready", "is complete")
    return _progressing("is suspended" if spec.get("suspend") else "is not complete")


def _claim(spec: Object, status: Object, metadata: Object) -> Readiness:
    return _READY if status.get("phase") == "Bound" else _progressing("is not bound")


def _service(spec: Object, status: Object, metadata: Object) -> Readiness:
    is_waiting = spec.get("type") == "LoadBalancer" and not _part(status, "loadBalancer").get(
        "ingress"
    )
    return _progressing("has no address yet") if is_waiting else _READY


def _crd(spec: Object, status: Object, metadata: Object) -> Readiness:
    names, established = condition_of(status, "NamesAccepted"), condition_of(status, "Established")
    if names.get("status") == "False":
        return _failed("has names that are taken", names)
    if established.get("status") == "False" and established.get("reason") != "Installing":
        return _failed("is not served", established)
    return _READY if _is_true(status, "Established") else _progressing("is not served yet")


_RULES: dict[tuple[str, str], Callable[[Object, Object, Object], Readiness]] = {
    ("apps", "Deployment"): _deployment,
    ("apps", "StatefulSet"): _stateful_set,
    ("apps", "DaemonSet"): _daemon_set,
    ("apps", "ReplicaSet"): _replica_set,
    ("batch", "Job"): _job,
    ("", "Pod"): _pod,
    ("", "PersistentVolumeClaim"): _claim,
    ("", "Service"): _service,
    ("apiextensions.k8s.io", "CustomResourceDefinition"): _crd,
}


def _counted(status: Object, wanted: int, counts: dict[str, str]) -> Readiness | None:
    """The first count that is short, or else any Pods too many. `counts` has a word for each."""
    for field, word in counts.items():
        if status.get(field, 0) < wanted:
            return _too_few(status.get(field, 0), wanted, word)
    extra = status.get("replicas", 0) - wanted
    return _progressing(f"still has {extra} of its old Pods") if extra > 0 else None


def _too_few(count: int, wanted: int, word: str) -> Readiness:
    return _progressing(f"has {count} of {wanted} Pods {word}")


def _progressing(message: str) -> Readiness:
    return Readiness("Progressing", message)


def _failed(what: str, condition: Object) -> Readiness:
    return Readiness("Failed", _quoting(what, condition))


def _quoting(what: str, condition: Object) -> str:
    said = condition.get("message") or condition.get("reason")
    return f"{what}: {str(said).rstrip('.')}" if said else what


def _is_true(status: Object, type_: str) -> bool:
    return condition_of(status, type_).get("status") == "True"


def _is_current(condition: Object, generation: int | None) -> bool:
    observed = condition.get(OBSERVED)
    return not (generation and observed and type(observed) is int and observed < generation)


def _part(value: Any, name: str) -> Object:
    """Without a schema, a field can be anything."""
    found = value.get(name) if isinstance(value, dict) else None
    return found if isinstance(found, dict) else {}
