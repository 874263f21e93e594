"""The course of `reconciler release`: look, say, ask, and then do it."""

import contextlib
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import click
import msgspec

from reconciler.admin import finalizers
from reconciler.admin.cluster import Server
from reconciler.admin.finalizers import Held
from reconciler.admin.progress import MOST_FAILURES_SHOWN, for_each, say
from reconciler.admin.running import Signs
from reconciler.declared import OperatorSpec
from reconciler.errors import ApiError, NotFound, SetupError
from reconciler.kube.http import Request
from reconciler.kube.leases import LEASES, OPERATOR_LABEL, operator_label
from reconciler.objects.resource import NAMESPACES, ResourceType
from reconciler.objects.values import Object
from reconciler.registration import names
from reconciler.text import count, some
from reconciler.typed.versions.crd_versions import Versions

SETTLE_SECONDS = 1  # For the API server to stop calling a hook that was removed.


@dataclass(frozen=True, kw_only=True)
class Release:
    operator: OperatorSpec
    converted: Mapping[str, Versions]  # By the name of the CRD.
    finalizer: str | None  # If given, this is removed and nothing else.
    namespaces: Sequence[str]
    namespace_selector: str | None
    lease_namespace: str | None
    dry_run: bool
    yes: bool

    def carry_out(self, server: Server) -> None:
        """Raises SetupError or ApiError. Whatever was done by then need not be done again."""
        name = self.operator.name
        # Another installation of the operator may go on running, but only for other objects.
        is_one_of_several = bool(
            self.lease_namespace and (self.namespaces or self.namespace_selector)
        )
        signs = Signs(server, name, self.lease_namespace, say, everywhere=not is_one_of_several)
        # An operator that declares the finalizer would put it back, and lose cleanups meanwhile.
        declared = {name for one in self.operator.controllers for name in one.finalizers}
        must_be_stopped = self.finalizer is None or self.finalizer in declared
        if must_be_stopped:
            signs.refuse_if_running()
        held = finalizers.find_held(server, self.operator, self.finalizer, self._where(server))
        leases = [] if self.finalizer else signs.leases()
        ours = [one for one in leases if one["metadata"]["namespace"] == signs.namespace]
        for namespace in sorted(
            {one["metadata"]["namespace"] for one in leases if one not in ours}
        ):
            option = f"--leader-elect-resource-namespace {namespace}"
            say(f"There are also Leases of {name} in {namespace}. To delete those, pass {option}.")
        hooks = [] if self.finalizer else self._hooks(server, signs.namespace, is_one_of_several)
        if not (held or ours or hooks):
            say(f"There is nothing of {name} to release on {server.address}.")
            return
        _describe(server, hooks, held, ours)
        if self.dry_run:
            say("This was a dry run, so nothing was changed.")
            return
        if not self.yes:
            _ask()
            if must_be_stopped:
                signs.refuse_if_running()  # The answer may have taken a while.
        for resource, hook in hooks:  # First, since they would refuse the writes that follow.
            with contextlib.suppress(NotFound):
                server.send(Request("DELETE", resource.path("", hook), repeatable=True))
        time.sleep(SETTLE_SECONDS if hooks and held else 0)
        _remove_finalizers(server, held, name, self.converted)
        for lease in ours:
            _delete(server, lease)
        if hooks:
            say(f"Removed {count(len(hooks), 'configuration')} of admission hooks.")
        say(f"Released {count(len(held), 'object')}, and deleted {count(len(ours), 'Lease')}.")

    def _hooks(self, server: Server, home: str, only_there: bool) -> list[tuple[ResourceType, str]]:
        """Also those that the code no longer declares, if we may look."""
        operator, found = self.operator.name, []
        ours = {names.configuration_name(operator, home, by_url=url) for url in (False, True)}
        for resource in names.CONFIGURATIONS.values():
            try:
                labelled = server.list(resource, "", f"{OPERATOR_LABEL}={operator_label(operator)}")
                found += [(resource, one["metadata"]["name"]) for one in labelled]
            except ApiError as error:
                if error.status != 403 or self.operator.hooks:
                    raise
        return [one for one in found if one[1] in ours or not only_there]

    def _where(self, server: Server) -> Sequence[str]:
        if self.namespace_selector:
            chosen = server.list(NAMESPACES, "", self.namespace_selector)
            return [one["metadata"]["name"] for one in chosen]
        return self.namespaces or self.operator.namespaces or [""]


def _describe(
    server: Server, hooks: list[tuple[ResourceType, str]], held: list[Held], leases: list[Object]
) -> None:
    say(f"On {server.address}, this will:")
    for resource, hook in hooks:
        say(f"  delete the {resource.kind} {hook}")
    for kind, name in Counter((one.resource.name, it) for one in held for it in one.finalizers):
        found = [one for one in held if one.resource.name == kind and name in one.finalizers]
        keys = some([one.key for one in found])
        say(f"  remove the finalizer {name} from {len(found):,} of the {kind}: {keys}")
    if leases:
        names = some([lease["metadata"]["name"] for lease in leases])
        namespace = leases[0]["metadata"]["namespace"]
        say(f"  delete {count(len(leases), 'Lease')} in {namespace}: {names}")
    if held:
        say("No cleanup will run for these objects, now or when they are deleted.")
    if deleting := sum("deletionTimestamp" in one.metadata for one in held):
        say(f"The deletion of {deleting:,} of them has begun, and may then finish at once.")


def _ask() -> None:
    try:
        is_agreed = click.confirm("Go on?")
    except click.Abort:
        raise SetupError(
            "No answer came, so nothing was changed. In a script, pass --yes."
        ) from None
    if not is_agreed:
        raise SetupError("Nothing was changed.")


def _remove_finalizers(
    server: Server, held: list[Held], manager: str, converted: Mapping[str, Versions]
) -> None:
    def release(one: Held) -> None:
        finalizers.release(server, one, manager, converted.get(one.resource.name))

    failed = for_each("Releasing", held, release)
    failures = [f"{one.resource.name} {one.key}: {error}" for one, error in failed]
    if failures:
        summary = (
            f"{len(failures):,} of {count(len(held), 'object')} could not be released. "
            "Mend the cause, and run the same command again."
        )
        raise SetupError("\n".join([summary, *sorted(failures)[:MOST_FAILURES_SHOWN]]))


def _delete(server: Server, lease: Object) -> None:
    metadata = lease["metadata"]
    # Only as it was seen. One that has changed belongs to an operator that has started again.
    body = msgspec.json.encode({"preconditions": {"resourceVersion": metadata["resourceVersion"]}})
    with contextlib.suppress(NotFound):
        url = LEASES.path(metadata["namespace"], metadata["name"])
        server.send(Request("DELETE", url, body=body, repeatable=True))
