"""The children of a Database and of a Backup."""

import secrets
from typing import Any

from database_api import Backup, Database

Manifest = dict[str, Any]
IMAGE = "postgres:17"


def selector(db: Database) -> dict[str, str]:
    return {"db.example.com/database": db.metadata.name}


def new_password(db: Database) -> Manifest:
    password = {"password": secrets.token_urlsafe()}
    return _object("v1", "Secret", db.metadata.name, stringData=password)


def config_map(db: Database) -> Manifest:
    settings = {"listen_addresses": "*"} | db.spec.settings
    lines = [f"{name} = {_quoted(value)}\n" for name, value in sorted(settings.items())]
    return _object("v1", "ConfigMap", db.metadata.name, data={"postgresql.conf": "".join(lines)})


def service(db: Database) -> Manifest:
    spec = {"clusterIP": "None", "selector": selector(db), "ports": [{"name": "sql", "port": 5432}]}
    return _object("v1", "Service", db.metadata.name, selector(db), spec=spec)


def stateful_set(db: Database, rolls_on: str) -> Manifest:
    name = db.metadata.name
    server = {
        "name": "postgres",
        "image": IMAGE,
        "args": ["-c", "config_file=/config/postgresql.conf"],
        "env": [_password("POSTGRES_PASSWORD", name), {"name": "PGDATA", "value": "/data/sql"}],
        "readinessProbe": {"exec": {"command": ["pg_isready"]}},
        "volumeMounts": [{"name": it, "mountPath": f"/{it}"} for it in ("config", "data")],
    }
    size = {"requests": {"storage": f"{db.spec.gibibytes}Gi"}}
    claim = {"accessModes": ["ReadWriteOnce"], "resources": size}
    spec = {
        "replicas": db.spec.instances,
        "serviceName": name,
        "selector": {"matchLabels": selector(db)},
        "template": {
            "metadata": {"labels": selector(db), "annotations": {"checksum": rolls_on}},
            "spec": {
                "containers": [server],
                "volumes": [{"name": "config", "configMap": {"name": name}}],
            },
        },
        "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}],
    }
    return _object("apps/v1", "StatefulSet", name, spec=spec)


def schema_job(db: Database) -> Manifest:
    statement = f"CREATE SCHEMA IF NOT EXISTS v{db.spec.schema_version}"
    return _job(f"{db.metadata.name}-schema", db.metadata.name, ["psql", "-c", statement])


def backup_job(wish: Backup) -> Manifest:
    name = wish.metadata.name
    job = _job(f"{name}-backup", wish.spec.database, ["pg_dumpall", f"--file=/backups/{name}.sql"])
    pod = job["spec"]["template"]["spec"]
    pod["volumes"] = [{"name": "backups", "persistentVolumeClaim": {"claimName": wish.spec.claim}}]
    pod["containers"][0]["volumeMounts"] = [{"name": "backups", "mountPath": "/backups"}]
    return job


def monitor(db: Database) -> Manifest:
    spec = {"selector": {"matchLabels": selector(db)}, "endpoints": [{"port": "metrics"}]}
    return _object("monitoring.coreos.com/v1", "ServiceMonitor", db.metadata.name, spec=spec)


def _job(name: str, database: str, command: list[str]) -> Manifest:
    place = {"PGHOST": f"{database}-0.{database}", "PGUSER": "postgres"}
    env = [_password("PGPASSWORD", database), *({"name": it, "value": place[it]} for it in place)]
    container = {"name": "client", "image": IMAGE, "command": command, "env": env}
    pod = {"restartPolicy": "Never", "containers": [container]}
    return _object("batch/v1", "Job", name, spec={"template": {"spec": pod}})


def _password(variable: str, secret: str) -> Manifest:
    return {"name": variable, "valueFrom": {"secretKeyRef": {"name": secret, "key": "password"}}}


def _quoted(value: str) -> str:
    escaped = value.replace("\\", "\\\\").replace("'", "''").replace("\n", "\\n")
    return f"'{escaped}'"


def _object(
    api_version: str, kind: str, name: str, labels: dict[str, str] | None = None, **fields: Any
) -> Manifest:
    metadata = {"name": name, "labels": labels}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}
