"""The status that a controller would write, for clusters and fakes in which no Pod runs."""

import time
from collections.abc import Callable

from reconciler.objects.conditions import OBSERVED, READY, STALLED, conditions_in
from reconciler.objects.resource import is_built_in
from reconciler.objects.values import Object
from reconciler.workloads.readiness import group_of

ADDRESS = "192.0.2.1"  # This range is kept for examples, so no machine has it.


def pretended_status(stored: Object, *, is_well: bool) -> Object:
    """A merge patch for the status. A kind that never fails gets none of its Pods ready."""
    group, kind = group_of(stored), stored["kind"]
    if write := _WRITERS.get((group, kind)) if is_built_in(group) else _custom:
        return write(stored, is_well)
    if not is_well:
        raise ValueError(f"A {kind} cannot fail, since it is ready as soon as it exists.")
    return _seen(stored) if kind == "PodDisruptionBudget" else {}


def _deployment(stored: Object, is_well: bool) -> Object:
    available = "MinimumReplicasAvailable" if is_well else "MinimumReplicasUnavailable"
    progress = "NewReplicaSetAvailable" if is_well else "ProgressDeadlineExceeded"
    conditions = [
        _condition("Available", is_well, available),
        _condition("Progressing", is_well, progress),
    ]
    return _replicas(stored, is_well, "updatedReplicas") | {"conditions": conditions}


def _stateful_set(stored: Object, is_well: bool) -> Object:
    revision = f"{stored['metadata']['name']}-{stored['metadata'].get('generation', 1)}"
    counts = _replicas(stored, is_well, "updatedReplicas", "currentReplicas")
    return counts | {"currentRevision": revision, "updateRevision": revision}


def _daemon_set(stored: Object, is_well: bool) -> Object:
    """As in a cluster of one node."""
    scheduled = ("desiredNumberScheduled", "currentNumberScheduled", "updatedNumberScheduled")
    ready = dict.fromkeys(("numberReady", "numberAvailable"), int(is_well))
    return _seen(stored) | dict.fromkeys(scheduled, 1) | ready | {"numberMisscheduled": 0}


def _job(stored: Object, is_well: bool) -> Object:
    spec, started = stored["spec"], (stored.get("status") or {}).get("startTime") or _now()
    status: Object = {"startTime": started, "active": 0, "ready": 0}
    # The server takes a last condition only together with the one that announces it.
    if not is_well:
        types, reason = ("FailureTarget", "Failed"), "BackoffLimitExceeded"
        status["failed"] = spec.get("backoffLimit", 6) + 1
    else:
        types, reason = ("SuccessCriteriaMet", "Complete"), "CompletionsReached"
        count = spec.get("completions", 1)
        status |= {"succeeded": count, "completionTime": _now()}
        if spec.get("completionMode") == "Indexed" and count:
            status["completedIndexes"] = f"0-{count - 1}" if count > 1 else "0"
    return status | {"conditions": [_condition(type_, True, reason) for type_ in types]}


def _pod(stored: Object, is_well: bool) -> Object:
    conditions = [_condition(type_, is_well) for type_ in ("ContainersReady", READY)]
    return _seen(stored) | {"phase": "Running" if is_well else "Failed", "conditions": conditions}


def _claim(stored: Object, is_well: bool) -> Object:
    spec = stored["spec"]
    bound = {
        "accessModes": spec.get("accessModes"),
        "capacity": spec.get("resources", {}).get("requests"),
    }
    return {"phase": "Bound"} | bound if is_well else {"phase": "Lost"}


def _service(stored: Object, is_well: bool) -> Object:
    if stored.get("spec", {}).get("type") != "LoadBalancer":
        if is_well:
            return {}
        raise ValueError("Only a Service of type LoadBalancer can be other than ready.")
    return {"loadBalancer": {"ingress": [{"ip": ADDRESS}] if is_well else None}}


def _crd(stored: Object, is_well: bool) -> Object:
    return {"conditions": [_condition(it, is_well) for it in ("NamesAccepted", "Established")]}


def _custom(stored: Object, is_well: bool) -> Object:
    """What an operator with `ready="Ready"` would write."""
    listed = conditions_in(stored.get("status") or {})
    others = [one for one in listed if one.get("type") not in (READY, STALLED)]
    ours = [_condition(READY, is_well)] + ([] if is_well else [_condition(STALLED, True)])
    return _seen(stored) | {"conditions": others + [one | _seen(stored) for one in ours]}


_WRITERS: dict[tuple[str, str], Callable[[Object, bool], Object]] = {
    ("apps", "Deployment"): _deployment,
    ("apps", "StatefulSet"): _stateful_set,
    ("apps", "DaemonSet"): _daemon_set,
    ("apps", "ReplicaSet"): lambda stored, is_well: _replicas(
        stored, is_well, "fullyLabeledReplicas"
    ),
    ("batch", "Job"): _job,
    ("", "Pod"): _pod,
    ("", "PersistentVolumeClaim"): _claim,
    ("", "Service"): _service,
    ("apiextensions.k8s.io", "CustomResourceDefinition"): _crd,
}


def _replicas(stored: Object, is_well: bool, *also_all: str) -> Object:
    wanted = stored.get("spec", {}).get("replicas", 1)
    ready = dict.fromkeys(("readyReplicas", "availableReplicas"), wanted if is_well else 0)
    return _seen(stored) | dict.fromkeys(("replicas", *also_all), wanted) | ready


def _seen(stored: Object) -> Object:
    generation = stored["metadata"].get("generation")
    return {OBSERVED: generation} if generation else {}


def _condition(type_: str, is_true: bool, reason: str = "Pretended") -> Object:
    said = {"type": type_, "status": str(is_true), "reason": reason, "message": ""}
    return said | {"lastTransitionTime": _now()}


def _now() -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
