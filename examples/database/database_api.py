"""The two kinds that users of the database operator write."""

from typing import Annotated

from msgspec import Meta, field

from reconciler import Column, Condition, Resource, Rule, Struct, custom_resource

COLUMNS = [
    Column("Ready", '.status.conditions[?(@.type=="Ready")].status'),
    Column("Message", '.status.conditions[?(@.type=="Ready")].message'),
]
NEVER_SHRINKS = Rule("self.spec.gibibytes >= oldSelf.spec.gibibytes", "A volume cannot shrink.")


class Status(Struct):
    conditions: list[Condition] | None = None


class DatabaseSpec(Struct):
    instances: Annotated[int, Meta(ge=1)] = 1
    gibibytes: Annotated[int, Meta(ge=1)] = 1
    """The size of each instance's volume."""
    schema_version: int = 1
    settings: dict[str, str] = field(default_factory=dict)


@custom_resource(group="db.example.com", version="v1", columns=COLUMNS, rules=[NEVER_SHRINKS])
class Database(Resource):
    spec: DatabaseSpec
    status: Status | None = None


class BackupSpec(Struct):
    database: str
    claim: str
    """The PersistentVolumeClaim that the dump is written to."""


@custom_resource(group="db.example.com", version="v1", columns=COLUMNS)
class Backup(Resource):
    """One dump of a database."""

    spec: BackupSpec
    status: Status | None = None
