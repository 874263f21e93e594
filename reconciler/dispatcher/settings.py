"""The options of one dispatcher, and how they change what the operator declared."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from reconciler.declared import ControllerSpec, OperatorSpec
from reconciler.errors import SetupError
from reconciler.objects.resource import ResourceType
from reconciler.routes import ToOwner

METRICS_FOLDER = "metrics"  # In the private folder.

# Called off the loop with the operator's CRDs, and whether objects may be made yet.
Provision = Callable[[list[dict[str, Any]], bool], None]

Address = tuple[str, int]  # An empty host is every interface.
Resolver = Callable[[str], ResourceType | None]


@dataclass(frozen=True, kw_only=True)
class ElectionSettings:
    shards: int
    lease_duration: float
    renew_deadline: float
    retry_period: float
    namespace: str | None
    by_namespace: bool = False
    by_cluster: bool = False
    name: str | None = None  # In place of the operator's.
    is_by_default: bool = False  # No flag or variable has asked for a Lease.


@dataclass(frozen=True, kw_only=True)
class Settings:
    target: str
    workers: int
    threads: int
    concurrency: Mapping[str, int] = field(default_factory=dict)
    controllers: Sequence[str] = ()
    namespaces: Sequence[str] = ()
    namespace_selector: str | None = None
    kubeconfig: str | None = None
    context: str | None = None
    resync_period: float
    timeout: float
    cache_sync_timeout: float
    shutdown_timeout: float
    kube_api_qps: float | None = None
    kube_api_burst: int | None = None
    max_worker_memory: int | None = None
    election: ElectionSettings | None = None
    metrics_bind_address: Address | None = None
    health_probe_bind_address: Address | None = None
    webhook_bind_address: Address = ("", 9443)
    webhook_workers: int = 1
    webhook_cert_dir: Path | None = None
    webhook_url: str | None = None  # A port of 0 is the one that we listen on.
    control: Path | None = None
    reload: bool = False
    log_level: int

    @property
    def sequential(self) -> bool:
        return self.workers == self.threads == 1


def selected_controllers(operator: OperatorSpec, settings: Settings) -> list[ControllerSpec]:
    names = [spec.name for spec in operator.controllers]
    choices = settings.controllers
    for choice in choices:
        if choice != "*" and choice.removeprefix("-") not in names:
            raise SetupError(
                f"--controllers names {choice.removeprefix('-')!r}, which {operator.name} does not "
                f"have. Choose from: {', '.join(names)}."
            )
    everything = "*" in choices or all(choice.startswith("-") for choice in choices)
    selected = [
        spec
        for spec in operator.controllers
        if (everything or spec.name in choices) and f"-{spec.name}" not in choices
    ]
    if not (selected or operator.webhook_paths):
        raise SetupError(f"--controllers leaves none to run. Choose from: {', '.join(names)}.")
    _check_finalizers(operator.controllers, lambda spelling: None)
    return selected


def configured_controllers(
    operator: OperatorSpec, settings: Settings, resolve: Resolver
) -> list[ControllerSpec]:
    """The controllers to run, with the flags and the defaults filled in."""
    _check_finalizers(operator.controllers, resolve)
    limits = _limits(operator.controllers, settings.concurrency, resolve)
    configured = []
    for spec in selected_controllers(operator, settings):
        _check_routes(spec, resolve)
        if election := settings.election:
            spec.check_shards(election.shards, election.by_namespace, election.by_cluster)
        if spec.lasts and spec.name in settings.concurrency:
            raise SetupError(
                f"{spec.name} holds no slot, so --concurrency cannot limit it. Drop that."
            )
        if spec.lasts:  # No timeout, resync or limit applies.
            configured.append(spec)
            continue
        resync = settings.resync_period if spec.resync is None else spec.resync
        configured.append(
            msgspec.structs.replace(
                spec,
                concurrency=limits.get(spec.name, spec.concurrency),
                timeout=(settings.timeout if spec.timeout is None else spec.timeout) or None,
                resync=None if spec.mode == "events" else resync or None,
            )
        )
    return configured


def _limits(
    specs: Sequence[ControllerSpec], flags: Mapping[str, int], resolve: Resolver
) -> dict[str, int]:
    names = [spec.name for spec in specs]
    kinds = {spec.name: spec.primary.kind for spec in specs if spec.primary}
    limits: dict[str, int] = {}
    for choice, limit in flags.items():
        if choice in names:
            continue
        wanted = _identity(choice, resolve)
        matching = [name for name, kind in kinds.items() if _identity(kind, resolve) == wanted]
        if not matching:
            choices = ", ".join(dict.fromkeys([*names, *kinds.values()]))
            raise SetupError(
                f"--concurrency names {choice!r}, which is neither a controller nor the kind of "
                f"one. Choose from: {choices}."
            )
        limits |= dict.fromkeys(matching, limit)
    return limits | {choice: limit for choice, limit in flags.items() if choice in names}


def _check_routes(spec: ControllerSpec, resolve: Resolver) -> None:
    """Refuse what only the cluster's kinds show to be wrong. A missing kind may yet come."""
    primary = resolve(spec.primary.kind) if spec.primary else None
    for watch in spec.watches:
        is_across = watch.in_members or bool(spec.primary and spec.primary.in_members)
        is_remote = watch.anywhere or (is_across and type(watch.route) is ToOwner)
        related = None if is_remote else resolve(watch.kind)
        if primary and related and (problem := watch.route.problem(primary, related)):
            raise SetupError(f"Controller {spec.name}: {problem}")


def _check_finalizers(specs: Sequence[ControllerSpec], resolve: Resolver) -> None:
    taken: dict[tuple[str, str, bool], str] = {}
    for spec in specs:
        if spec.primary and spec.finalizer:
            kind = _identity(spec.primary.kind, resolve)
            first = taken.setdefault((kind, spec.finalizer, spec.primary.in_members), spec.name)
            if first != spec.name:
                raise SetupError(
                    f"Controllers {first} and {spec.name} both finalize {kind} as "
                    f"{spec.finalizer}, so one would skip its cleanup. "
                    "Give each its own finalizer= name."
                )


def _identity(spelling: str, resolve: Resolver) -> str:
    resource = resolve(spelling)
    return resource.name if resource else spelling.lower()
