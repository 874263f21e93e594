"""Publish Backups in two versions, with a hook that sets a default and one that guards a field.

    reconciler run examples/backups/backups.py --local --apply examples/backups/manifests

The sample is written in v1. In another terminal, with the kubectl that this prints:

    kubectl get backups.v2.backups.example.com nightly -o yaml
    kubectl patch backup nightly --type merge -p '{"spec": {"bucket": "other"}}'
"""

from typing import Literal

from reconciler import Context, Deny, Operator, Resource, Review, Struct, custom_resource

app = Operator("backups")


class BackupStatus(Struct):
    url: str | None = None


class BackupSpec(Struct):
    bucket: str
    folder: str = ""
    """By default, the Backup's namespace."""
    keep: int = 7
    compression: Literal["gzip", "none"] = "gzip"


@custom_resource(group="backups.example.com", version="v2", storage=True)
class Backup(Resource):
    spec: BackupSpec
    status: BackupStatus | None = None


@app.mutate(Backup, operations=["CREATE"])
def default_folder(review: Review[Backup], ctx: Context) -> None:
    review.object.spec.folder = review.object.spec.folder or review.namespace


@app.validate(Backup, operations=["UPDATE"])
def same_bucket(review: Review[Backup], ctx: Context) -> None:
    if review.old and review.old.spec.bucket != review.object.spec.bucket:
        raise Deny("spec.bucket cannot change, since the earlier backups would be left behind")


@app.reconcile(Backup)
def backup(backup: Backup, ctx: Context) -> None:
    ctx.set_status(BackupStatus(url=f"s3://{backup.spec.bucket}/{backup.spec.folder}"))


# The old version. All that follows can go once `reconciler migrate` has finished.


class BackupSpecV1(Struct):
    target: str
    """bucket/folder"""
    keep: int = 7


@custom_resource(group="backups.example.com", version="v1", kind="Backup", deprecated="Use v2")
class BackupV1(Resource):
    spec: BackupSpecV1
    status: BackupStatus | None = None


@app.convert(BackupV1, Backup)
def up(old: BackupV1) -> Backup:
    bucket, _, folder = old.spec.target.partition("/")
    return Backup(spec=BackupSpec(bucket=bucket, folder=folder, keep=old.spec.keep))


@app.convert(Backup, BackupV1)
def down(new: Backup) -> BackupV1:
    target = f"{new.spec.bucket}/{new.spec.folder}" if new.spec.folder else new.spec.bucket
    # v1 has no place for `compression`, so the runtime keeps that for the way back.
    return BackupV1(spec=BackupSpecV1(target=target, keep=new.spec.keep))
