"""The course of `reconciler release`: look, say, ask, and then do it."""

import contextlib
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass

import click
import msgspec

from reconciler.errors import ApiError, NotFound, SetupError
from reconciler.kube.http import Request
from reconciler.kube.leases import LEASES
from reconciler.objects.resource import NAMESPACES
from reconciler.objects.values import Object
from reconciler.text import count, printable, some
from reconciler.uninstall import finalizers
from reconciler.uninstall.cluster import Server
from reconciler.uninstall.finalizers import Held
from reconciler.uninstall.running import Signs
from reconciler.wire import OperatorSpec

AT_ONCE = 8
MOST_FAILURES_SHOWN = 10


@dataclass(frozen=True, kw_only=True)
class Release:
    operator: OperatorSpec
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
        is_one_of_several = self.lease_namespace and (self.namespaces or self.namespace_selector)
        signs = Signs(server, name, self.lease_namespace, _say, everywhere=not is_one_of_several)
        # An operator that declares the finalizer would put it back, and lose cleanups meanwhile.
        declared = {controller.finalizer for controller in self.operator.controllers}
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
            _say(f"There are also Leases of {name} in {namespace}. To delete those, pass {option}.")
        if not (held or ours):
            _say(f"There is nothing of {name} to release on {server.address}.")
            return
        _describe(server, held, ours)
        if self.dry_run:
            _say("This was a dry run, so nothing was changed.")
            return
        if not self.yes:
            _ask()
            if must_be_stopped:
                signs.refuse_if_running()  # The answer may have taken a while.
        _remove_finalizers(server, held, name)
        for lease in ours:
            _delete(server, lease)
        _say(f"Released {count(len(held), 'object')}, and deleted {count(len(ours), 'Lease')}.")

    def _where(self, server: Server) -> Sequence[str]:
        if self.namespace_selector:
            chosen = server.list(NAMESPACES, "", self.namespace_selector)
            return [one["metadata"]["name"] for one in chosen]
        return self.namespaces or self.operator.namespaces or [""]


def _say(text: str) -> None:
    click.echo(printable(text))


def _describe(server: Server, held: list[Held], leases: list[Object]) -> None:
    _say(f"On {server.address}, this will:")
    for kind, name in Counter((one.resource.name, it) for one in held for it in one.finalizers):
        found = [one for one in held if one.resource.name == kind and name in one.finalizers]
        keys = some([one.key for one in found])
        _say(f"  remove the finalizer {name} from {len(found):,} of the {kind}: {keys}")
    if leases:
        names = some([lease["metadata"]["name"] for lease in leases])
        namespace = leases[0]["metadata"]["namespace"]
        _say(f"  delete {count(len(leases), 'Lease')} in {namespace}: {names}")
    if held:
        _say("No cleanup will run for these objects, now or when they are deleted.")
    if deleting := sum("deletionTimestamp" in one.metadata for one in held):
        _say(f"The deletion of {deleting:,} of them has begun, and may then finish at once.")


def _ask() -> None:
    try:
        is_agreed = click.confirm("Go on?")
    except click.Abort:
        raise SetupError(
            "No answer came, so nothing was changed. In a script, pass --yes."
        ) from None
    if not is_agreed:
        raise SetupError("Nothing was changed.")


def _remove_finalizers(server: Server, held: list[Held], manager: str) -> None:
    failures = []
    pool = ThreadPoolExecutor(AT_ONCE)
    try:
        work = {pool.submit(finalizers.release, server, one, manager): one for one in held}
        with click.progressbar(
            length=len(held), label="Releasing", show_pos=True, hidden=not held
        ) as progress:
            for finished in as_completed(work):
                try:
                    finished.result()
                except ApiError as error:
                    failures.append(f"{work[finished].resource.name} {work[finished].key}: {error}")
                progress.update(1)
    except KeyboardInterrupt:
        raise SetupError("Interrupted. Run the same command again to finish.") from None
    finally:
        pool.shutdown(cancel_futures=True)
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
