"""Bring up a database in stages, and back it up once it is ready.

    reconciler run examples/database/database.py --local --apply examples/database/manifests

In another terminal, with the kubectl that this prints:

    kubectl patch database shop --type=merge -p '{"spec": {"schemaVersion": 2}}'
    kubectl get databases,backups --watch

The servers share no data, so this shows an operator's steps and is no database to rely on.
"""

from database_api import Backup, Database
from database_parts import (
    backup_job,
    config_map,
    monitor,
    new_password,
    schema_job,
    selector,
    service,
    stateful_set,
)

from reconciler import Context, Operator, Watch, checksum

MONITORS = "servicemonitors.monitoring.coreos.com"
CHILDREN = ["secrets", "configmaps", "services", "statefulsets.apps", "jobs.batch"]

app = Operator("databases")
app.permit("persistentvolumeclaims", ["list", "patch"])


@app.reconcile(
    Database,
    owns=[*CHILDREN, Watch(MONITORS, optional=True)],
    ready="Ready",
    pausable=True,
    plan=True,
)
def database(db: Database, ctx: Context) -> None:
    password = ctx.ensure(new_password(db))
    config = ctx.apply(config_map(db))
    ctx.apply(service(db))
    grow_volumes(db, ctx)
    servers = ctx.apply(stateful_set(db, rolls_on=checksum(config, password)), recreate="Orphan")
    ctx.wait_for(servers)
    ctx.wait_for(ctx.apply(schema_job(db), recreate=True))
    if ctx.serves(MONITORS):
        ctx.apply(monitor(db))
    ctx.prune()


def grow_volumes(db: Database, ctx: Context) -> None:
    """A StatefulSet's template holds only for the claims that it has yet to make."""
    size = {"storage": f"{db.spec.gibibytes}Gi"}
    for claim in ctx.list("persistentvolumeclaims", db.metadata.namespace, labels=selector(db)):
        if claim["spec"]["resources"]["requests"] != size:
            ctx.patch(claim, {"spec": {"resources": {"requests": size}}})


@app.reconcile(Backup, owns=["jobs.batch"], reads=[Database], ready="Ready", plan=True)
def backup(wish: Backup, ctx: Context) -> None:
    if not ctx.children("jobs.batch"):  # Once it has begun, the database's state is no concern.
        ctx.wait_for(ctx.get(Database, wish.spec.database))
    ctx.wait_for(ctx.ensure(backup_job(wish)))
