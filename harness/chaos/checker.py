"""Judging order and convergence from the handlers' records, and the runtime from its logs."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from harness.chaos.log_lines import LogLine, read_log
from harness.chaos.records import CHILD_LABEL, EXIT_STATUS, LASTING, StepRecord, child_names
from reconciler.local.client import Object
from reconciler.testing.run_checks import Violation, find_disorder
from reconciler.testing.run_records import RecordedRun

_TRACEBACK = re.compile(r"Traceback \(most recent call last\)|Fatal Python error")
_WORKER_CRASH = re.compile(r"[Ww]orker (\S+ )?(exited with status|was killed by (?!SIGKILL))")
_TIMEOUT_STACK = "It was at"  # Where a run was at its timeout, which is no exception.


def check_order(runs: Sequence[StepRecord]) -> Iterator[Violation]:
    """`runs` are sorted by their start."""
    timeline = [
        RecordedRun(_subject(run), run.version, run.pid, run.start, run.end) for run in runs
    ]
    yield from find_disorder(timeline, fixed_workers=False)
    yield from _check_events([run for run in runs if run.controller == "events"])


def check_convergence(
    runs: Sequence[StepRecord],
    objects: Sequence[Object],
    held: Collection[str],
    forced: Collection[str],
) -> Iterator[Violation]:
    """`held` UIDs were deleted with the finalizer on. From `forced` ones the editor removed it."""
    done = [run for run in runs if run.outcome == "done"]
    reconciled = {(run.uid, run.revision) for run in done if run.step == "reconcile"}
    delivered = {(run.uid, run.version) for run in done if run.controller == "events"}
    for obj in objects:
        metadata, revision = obj["metadata"], obj["spec"]["revision"]
        key, uid = f"{metadata['namespace']}/{metadata['name']}", metadata["uid"]
        if "deletionTimestamp" in metadata:
            yield Violation("not finalized", key, f"{uid} is still being deleted")
            continue
        if (uid, revision) not in reconciled:
            yield Violation("not converged", key, f"no run of revision {revision} succeeded")
        if (said := obj.get("status", {}).get("revision")) != revision:
            yield Violation("wrong status", key, f"it says revision {said}, not {revision}")
        if (uid, version := int(metadata["resourceVersion"])) not in delivered:
            yield Violation("event lost", key, f"its last version, {version}, was not delivered")
    # The finalizer goes on before the first run, so whatever has run is owed a cleanup.
    owed = {*held, *(run.uid for run in runs if run.controller == "widgets")} - {*forced}
    owed -= {obj["metadata"]["uid"] for obj in objects}
    keys = {run.uid: run.key for run in runs}
    for uid in sorted(owed - {run.uid for run in done if run.step == "finalize"}):
        yield Violation("not finalized", keys.get(uid, uid), f"{uid} went without its cleanup")


def check_gadgets(
    runs: Sequence[StepRecord], gadgets: Sequence[Object], children: Sequence[Object]
) -> Iterator[Violation]:
    done = {(run.uid, run.revision) for run in runs if run.outcome == "done"}
    for gadget in gadgets:
        metadata, revision = gadget["metadata"], gadget["spec"]["revision"]
        name = metadata["name"]
        key = f"{metadata['namespace']}/{name}"
        if (metadata["uid"], revision) not in done:
            yield Violation("not converged", key, f"no run of revision {revision} succeeded")
        elif metadata["labels"]["role"] == "parent":
            wanted = dict.fromkeys(sorted(child_names(name, revision)), str(revision))
            found = {
                child["metadata"]["name"]: child["data"]["revision"]
                for child in children
                if child["metadata"]["labels"][CHILD_LABEL] == name
            }
            if found != wanted:
                yield Violation("wrong children", key, f"it has {found}, not {wanted}")


def check_pruning(seen_children: Collection[tuple[str, str]]) -> Iterator[Violation]:
    """A child that every spec asks for has one UID for good, or it was deleted and made again."""
    for name, count in Counter(name for name, _ in seen_children).items():
        if name.endswith(LASTING) and count > 1:
            yield Violation("wrongly pruned", name, f"it has had {count} UIDs")


def check_proof(runs: Sequence[StepRecord], faults: int) -> Iterator[Violation]:
    """No violation among no runs, or under no fault, says nothing."""
    steps = {run.step for run in runs if run.outcome == "done"}
    missing = [f"{step} run" for step in ("reconcile", "finalize", "MODIFIED") if step not in steps]
    for what in missing + ["fault"] * (not faults):
        yield Violation("proved nothing", "this run", f"it had no {what}. Try a longer --duration")


def check_log(name: str, text: str, runs: Sequence[StepRecord] = ()) -> Iterator[Violation]:
    """The handlers never raise, so every traceback is the runtime's.

    `runs` are this dispatcher's. Each crash that they record excuses one report of its kind.
    """
    crashes = Counter(run.crash for run in runs)
    excuses = {
        f"exited with status {EXIT_STATUS}": crashes["exit"],
        "was killed by SIGSEGV": crashes["segfault"],
        "Fatal Python error: Segmentation fault": crashes["segfault"],
    }
    segfaulted = {run.key for run in runs if run.crash == "segfault"}
    for line in read_log(text):
        if _TRACEBACK.search(line.msg) or _has_exception(line, segfaulted):
            kind = "traceback"
        elif _WORKER_CRASH.search(line.msg):
            kind = "worker crashed"
        else:
            continue
        if excuse := next((key for key, left in excuses.items() if left and key in line.msg), None):
            excuses[excuse] -= 1
        else:
            yield Violation(kind, f"{name}:{line.number}", line.msg)


def _has_exception(line: LogLine, segfaulted: Collection[str]) -> bool:
    """The stack of a timeout or of a handler's own segfault is none."""
    if line.key in segfaulted and "SIGSEGV" in line.msg:
        return False
    return bool(line.traceback) and not line.traceback.startswith(_TIMEOUT_STACK)


def _check_events(events: Sequence[StepRecord]) -> Iterator[Violation]:
    """What versions alone cannot show. An event may be repeated, but not skipped."""
    deleted: set[str] = set()
    handled: set[tuple[str, int]] = set()
    for event in events:
        if event.uid in deleted and event.step != "DELETED":
            detail = f"{event.step} of {event.uid} came after its DELETED"
            yield Violation("event out of order", _subject(event), detail)
        if event.step == "MODIFIED" and (event.uid, event.old_version) not in handled:
            detail = f"version {event.version} ran before {event.old_version} had been handled"
            yield Violation("event skipped", _subject(event), detail)
        if event.step == "DELETED":
            deleted.add(event.uid)
        if event.outcome == "done":
            handled.add((event.uid, event.version))


def _subject(run: StepRecord) -> str:
    return f"{run.controller} {run.key}"
