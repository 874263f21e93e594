"""Telling another installation of the operator from another replica of this one.

Two installations that handle different objects must not share a Lease, or one of them would stand
by for ever. But a rolling update that changes the namespaces looks just the same for a while.
"""

import re
from hashlib import blake2b

from reconciler.declared import OperatorSpec
from reconciler.dispatcher.logs import log
from reconciler.dispatcher.settings import Settings
from reconciler.errors import SetupError
from reconciler.kube.leases import Lease

PATIENCE = 4  # In lease durations.
MAX_SCOPE = 200

# A Deployment names its Pods with a hash and a suffix, and a StatefulSet with a number.
_POD = re.compile(r"(.+?)-(?:[a-z0-9]{5,10}-[a-z0-9]{5}|\d+)")


def scope_of(operator: OperatorSpec, settings: Settings) -> str:
    """In words. Replicas of different releases compare it, so its form can never change."""
    namespaces = settings.namespaces or operator.namespaces
    if settings.namespace_selector is not None:
        text = f"the namespaces that match {settings.namespace_selector}"
    else:
        text = f"the namespaces {','.join(namespaces)}" if namespaces else "all namespaces"
    if settings.controllers:
        text += f" with --controllers {','.join(sorted(settings.controllers))}"
    if len(text) > MAX_SCOPE:
        text = f"{text[:MAX_SCOPE]}... ({blake2b(text.encode(), digest_size=8).hexdigest()})"
    return text


class OtherInstallation:
    def __init__(self, identity: str, scope: str, lease_duration: float) -> None:
        self._identity = identity
        self._scope = scope
        self._patience = PATIENCE * lease_duration
        self._since: float | None = None

    def holds(self, lease: Lease | None, now: float) -> bool:
        """Whether one holds this live Lease. Raises SetupError once that is no rolling update."""
        if lease is None or lease.scope in (None, self._scope):
            self._since = None
            return False
        problem = (
            f"Lease {lease.name} is held by {lease.holder}, which handles {lease.scope}, while "
            f"this replica is for {self._scope}."
        )
        if self._since is None:
            self._since = now
            log.warning("%s Standing by, in case this is a rolling update.", problem)
        if now - self._since > self._patience and not _are_one_workload(
            lease.holder, self._identity
        ):
            raise SetupError(
                f"{problem} Give each installation a Lease of its own, with "
                "--leader-elect-resource-name or --leader-elect-resource-namespace."
            )
        return True


def _are_one_workload(one: str, other: str) -> bool:
    """A rolling update of many replicas may take any time."""
    first, second = (_POD.fullmatch(identity.rpartition("_")[0]) for identity in (one, other))
    return bool(first and second and first[0] != second[0] and first[1] == second[1])
