"""Finding the keys of a plan, and running each of them once."""

import asyncio
import contextlib
import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from reconciler import wire
from reconciler.admin.planning.changes import Ending, KeyPlan, Plan, changes_in, hide_in_old_values
from reconciler.admin.planning.host import PlanHost, PlanSetting
from reconciler.admin.planning.running import carry_out, lifespan_of
from reconciler.declared import AGGREGATE_KEY, OWN_NAMESPACE, WatchSpec
from reconciler.errors import ApiError, SetupError
from reconciler.kube.http import Request
from reconciler.kube.redact import SecretValues
from reconciler.objects.catalog import UnknownKind
from reconciler.objects.conditions import READY
from reconciler.objects.differences import ABSENT, differences
from reconciler.objects.entry import Entry
from reconciler.objects.filters import group_of
from reconciler.objects.resource import ResourceType, is_built_in, split_key
from reconciler.registration.names import CRDS
from reconciler.routes import ToFunction, ToKey, ToNothing, ToSelecting
from reconciler.run.declarations import Declaration
from reconciler.run.tracebacks import is_library, user_frames
from reconciler.run.work.choosing import handling_of
from reconciler.wire import work

AT_ONCE = 8
ATTEMPTS = 3  # The running operator may write an object while we plan it.
_SECRETS = ResourceType("", "v1", "secrets", "Secret", namespaced=True)
_NO_RELEASES = "type!=helm.sh/release.v1"  # Those are large, and nobody copies one.
_ENDINGS: dict[str, Ending] = {
    "success": "done",
    "requeue": "done",
    "waiting": "waits",
    "paused": "paused",
}


class _Ended(NamedTuple):
    run: wire.Run
    done: wire.Done
    plan: KeyPlan
    shared_prunes: set[tuple[str, str]]


class Planner:
    def __init__(
        self, setting: PlanSetting, timeout: float, progress: Callable[[int, int], None]
    ) -> None:
        self._setting, self._timeout, self._progress = setting, timeout, progress
        self._declarations = setting.registry.declarations
        self._plan = Plan()
        self._secrets = SecretValues()  # Those of all keys.
        self._turns = asyncio.Semaphore(AT_ONCE)
        self._objects: dict[str, dict[str, Entry]] = {}  # By controller, and then by key.

    async def plan(self, controllers: Sequence[str], key: str | None) -> Plan:
        self._plan.notes += self._outdated_crds()
        chosen = [one for one in self._chosen(controllers) if self._is_installed(one)]
        async with lifespan_of(self._setting.registry) as self._setting.state:
            runs = [run for one in chosen for run in await self._runs_of(one, key)]
            if key and not runs:
                raise SetupError(
                    f"No controller of the plan has the key {key}. Write namespace/name."
                )
            ended: list[_Ended] = []
            for next_end in asyncio.as_completed(list(map(self._run_key, runs))):
                ended.append(await next_end)
                self._progress(len(ended), len(runs))
        _keep_what_others_want(ended)
        self._plan.keys += sorted(
            (one.plan for one in ended), key=lambda it: (it.controller, it.key)
        )
        self._hide_other_secrets()
        return self._plan

    def _hide_other_secrets(self) -> None:
        changes = (one for key in self._plan.keys for one in key.changes)
        edited = (
            it for it in changes if any(field.before for field in it.fields) and "/" in it.key
        )
        for namespace in {split_key(it.key)[0] for it in edited}:
            with contextlib.suppress(ApiError):  # The plan needs no right to list them.
                for entry in self._setting.lists.of(_SECRETS, namespace, "", _NO_RELEASES).entries:
                    self._secrets.note(entry.json())
        hide_in_old_values(self._plan, self._secrets)

    def _chosen(self, names: Sequence[str]) -> list[Declaration]:
        for name in set(names) - self._declarations.keys():
            raise SetupError(
                f"There is no controller {name}. Choose from: {', '.join(self._declarations)}."
            )
        asked = [one for name, one in self._declarations.items() if name in names or not names]
        for one in asked:
            if one.spec.mode not in ("reconcile", "aggregate"):
                self._plan.left_out[one.spec.name] = f"@app.{one.spec.mode} cannot be planned."
            elif not one.may_be_planned:
                self._plan.left_out[one.spec.name] = "It lacks plan=True."
            elif one.spec.cluster_sets:
                self._plan.left_out[one.spec.name] = "A plan does not reach member clusters."
        if len(self._plan.left_out) == len(asked):
            reasons = "".join(f"\n  {name}: {why}" for name, why in self._plan.left_out.items())
            raise SetupError(
                "There is no controller to plan. A plan runs each @app.reconcile and "
                "@app.aggregate with plan=True, which is your word that it changes nothing except "
                f"through ctx.{reasons}"
            )
        return [one for one in asked if one.spec.name not in self._plan.left_out]

    def _is_installed(self, controller: Declaration) -> bool:
        if (primary := controller.spec.primary) and not self._resolve(primary):
            self._plan.left_out[controller.spec.name] = (
                f"The cluster has no {primary.kind_name} yet."
            )
        return controller.spec.name not in self._plan.left_out

    def _outdated_crds(self) -> Iterator[str]:
        for crd in self._setting.registry.crds():
            name = crd["metadata"]["name"]
            try:
                stored = self._setting.server.send(Request("GET", CRDS.path("", name)))
            except ApiError:
                continue
            ours, theirs = (
                {it["name"]: it["schema"] for it in one["spec"]["versions"]}
                for one in (crd, stored)
            )
            if any(
                it.before is ABSENT or it.after not in (ABSENT, it.before)
                for it in differences(theirs, ours)
            ):
                yield f"The CRD {name} has changed. This plan was made against the installed one."

    async def _runs_of(self, controller: Declaration, key: str | None) -> list[wire.Run]:
        name = controller.spec.name
        if controller.spec.primary is None:
            keys = await self._keys_of_aggregate(controller)
            return [
                wire.Run(0, name, one, 1, work.Aggregate()) for one in keys if key in (None, one)
            ]
        entries = self._objects_of(controller).values()
        return [self._reconcile(controller, entry) for entry in entries if key in (None, entry.key)]

    def _reconcile(self, controller: Declaration, entry: Entry) -> wire.Run:
        spec, resource = controller.spec, self._resolve(controller.spec.primary)
        peers = [
            one
            for one in self._declarations.values()
            if self._resolve(one.spec.primary) == resource and (one.spec.ready or one.owned)
            if (same := self._objects_of(one).get(entry.key)) and same.uid == entry.uid
        ]
        types = tuple(one.spec.ready for one in peers if one.spec.ready)
        speaks_for_all = READY in types and resource and not is_built_in(resource.group)
        group = group_of(spec.group, entry) if spec.group else ""
        task = work.Reconcile(entry, False, group, False, types if speaks_for_all else ())
        others = {kind for one in peers if one is not controller for kind in self._owned_by(one)}
        shared = tuple(others.intersection(self._owned_by(controller)))
        return wire.Run(0, spec.name, entry.key, 1, task, shared_kinds=shared)

    def _owned_by(self, controller: Declaration) -> list[str]:
        owned = (self._resolve(one) for one in controller.spec.watches if one.route.verb == "owns")
        return [resource.name for resource in owned if resource]

    async def _keys_of_aggregate(self, controller: Declaration) -> list[str]:
        name, keys = controller.spec.name, []
        watches = [
            it
            for it in controller.spec.watches
            if not isinstance(it.route, ToNothing | ToSelecting)
        ]
        for watch in watches:
            if isinstance(route := watch.route, ToKey):
                keys.append(route.key)
                continue
            for entry in self._watched(watch):
                if not isinstance(route, ToFunction):
                    keys += route.keys(entry, None)
                    continue
                mapped = await self._run(
                    wire.Run(0, name, entry.key, 1, work.Mapping(entry, None, route.number))
                )
                keys += mapped.done.keys
                self._plan.keys += [mapped.plan] * (mapped.plan.outcome == "failed")
        return list(dict.fromkeys(keys)) if watches else [AGGREGATE_KEY]

    def _objects_of(self, controller: Declaration) -> dict[str, Entry]:
        name, primary = controller.spec.name, controller.spec.primary
        if name not in self._objects:
            self._objects[name] = (
                {one.key: one for one in self._watched(primary)} if primary else {}
            )
        return self._objects[name]

    def _watched(self, watch: WatchSpec) -> Iterator[Entry]:
        setting, resource = self._setting, self._resolve(watch)
        pinned = setting.server.namespace if watch.namespace == OWN_NAMESPACE else watch.namespace
        for namespace in setting.namespaces_of(resource, pinned) if resource else ():
            assert resource is not None
            yield from setting.lists.of(resource, namespace, watch.labels, watch.fields).entries

    def _resolve(self, watch: WatchSpec | None) -> ResourceType | None:
        catalog = self._setting.server.catalog
        try:
            return catalog.resolve(watch.kind) if watch and catalog.has_name(watch.kind) else None
        except UnknownKind:
            return None

    async def _run_key(self, run: wire.Run) -> _Ended:
        async with self._turns:
            ended = await self._run(run)
            for _ in range(ATTEMPTS - 1):
                if ended.done.outcome == "conflict" and isinstance(run.work, work.Reconcile):
                    run.work.live = True
                    ended = await self._run(run)
            return ended

    async def _run(self, run: wire.Run) -> _Ended:
        host = PlanHost(self._setting)
        handling = handling_of(host, run)
        done = await carry_out(handling, host, self._timeout)
        ending, message = _ENDINGS.get(done.outcome, "failed"), done.error
        message += _place_of(handling.failure)
        self._secrets.take_from(handling.session.secrets)
        changes = changes_in(host.dry_run, handling.session.secrets)
        return _Ended(
            run,
            done,
            KeyPlan(run.controller, run.key, ending, message, changes),
            host.shared_prunes,
        )


def _place_of(failure: BaseException | None) -> str:
    frames = user_frames(failure) if failure else []
    ours = carry_out.__code__.co_filename
    last = [one for one in frames if one.filename != ours and not is_library(one.filename)][-1:]
    return "".join(f" (at {os.path.relpath(it.filename)}:{it.lineno})" for it in last)


def _keep_what_others_want(ended: list[_Ended]) -> None:
    """`prune` leaves a child that another controller of the object wants, or may want."""
    by_object: dict[str, list[_Ended]] = defaultdict(list)
    for one in ended:
        if one.run.entry and one.run.shared_kinds:
            by_object[one.run.entry.uid].append(one)
    for peers in by_object.values():
        for one in peers:
            kept = {
                child
                for child in one.shared_prunes
                for other in peers
                if other is not one and child[0] in other.run.shared_kinds
                if other.done.wanted is None or child in other.done.wanted
            }
            one.plan.changes = [it for it in one.plan.changes if (it.resource, it.key) not in kept]
