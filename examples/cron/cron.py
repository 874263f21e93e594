"""Start a Job on a schedule, and keep only the latest of those that have finished.

    reconciler run examples/cron/cron.py --local --apply examples/cron/manifests

It is a small CronJob. Of the times that it missed, it makes up for the latest within an hour.
"""

from datetime import UTC, datetime, timedelta
from itertools import takewhile
from typing import Annotated

from cron_schedule import Schedule
from kubernetes.client import V1Job, V1JobSpec, V1ObjectMeta
from msgspec import Meta

from reconciler import (
    Column,
    Condition,
    Context,
    Operator,
    Permanent,
    Requeue,
    Resource,
    Rule,
    Struct,
    custom_resource,
)

LATEST_START = timedelta(hours=1)


class CronSpec(Struct):
    schedule: str
    """Five fields, as in a crontab. Times are in UTC."""
    job: V1JobSpec
    history: Annotated[int, Meta(ge=0)] = 3
    """How many finished Jobs are kept."""
    suspend: bool = False


class CronStatus(Struct):
    last_start: datetime | None = None
    conditions: list[Condition] | None = None


@custom_resource(
    group="cron.example.com",
    version="v1",
    categories=["all"],
    columns=[Column("Schedule", ".spec.schedule"), Column("Last start", ".status.lastStart")],
    rules=[
        Rule("size(self.metadata.name) <= 52", "The name is too long for the names of its Jobs")
    ],
)
class Cron(Resource):
    spec: CronSpec
    status: CronStatus | None = None


app = Operator("cron")


@app.reconcile(Cron, owns=[V1Job], ready="Ready")
def cron(cron: Cron, ctx: Context) -> Requeue | None:
    jobs = ctx.children(V1Job)  # In the order of their names, and so of their times.
    running = [job for job in jobs if not has_finished(job)]
    newest_finished = [job for job in reversed(jobs) if has_finished(job)]
    ctx.prune(keep=running + newest_finished[: cron.spec.history])

    if cron.spec.suspend:
        ctx.set_condition("Ready", True, "Suspended")
        return None
    schedule, now = Schedule(cron.spec.schedule), datetime.now(UTC)
    since = (cron.status and cron.status.last_start) or cron.metadata.creation_timestamp or now
    due = list(takewhile(now.__ge__, schedule.times_after(max(since, now - LATEST_START))))
    if due:
        # The time is in the name, so a run that is repeated starts no second Job.
        name = f"{cron.metadata.name}-{int(due[-1].timestamp()) // 60}"
        if ctx.get(V1Job, name) is None:
            ctx.create(V1Job(metadata=V1ObjectMeta(name=name), spec=cron.spec.job))
        ctx.set_status(CronStatus(last_start=due[-1]))

    following = next(schedule.times_after(now), None)
    if following is None:
        raise Permanent(f"The schedule {cron.spec.schedule!r} names a day that never comes.")
    ctx.set_condition("Ready", True, "Scheduled")
    return Requeue(at=following)


def has_finished(job: V1Job) -> bool:
    conditions = (job.status and job.status.conditions) or []
    return any(one.type in ("Complete", "Failed") and one.status == "True" for one in conditions)
