"""Signs that an operator is still running."""

import time
from collections.abc import Callable

from reconciler.admin.cluster import Server
from reconciler.errors import ApiError, NotFound, SetupError
from reconciler.kube.http import Request
from reconciler.kube.leases import LEASES, OPERATOR_LABEL, Lease, operator_label
from reconciler.objects.resource import ResourceType
from reconciler.objects.selectors import as_text, requirements_of
from reconciler.objects.values import Object
from reconciler.registration.names import labels_of
from reconciler.text import count

POLL_SECONDS = 0.5
LONGEST_LEASE = 300

_PODS = ResourceType("", "v1", "pods", "Pod", True)
_DEPLOYMENTS = ResourceType("apps", "v1", "deployments", "Deployment", True)


class Signs:
    def __init__(
        self,
        server: Server,
        operator: str,
        namespace: str | None,
        say: Callable[[str], None],
        *,
        everywhere: bool,
    ) -> None:
        self.namespace = namespace or server.namespace
        self._server = server
        self._operator = operator
        self._is_everywhere = everywhere
        self._say = say
        self._expired: set[tuple[str, str]] = set()  # The states of Leases that nobody renewed.

    def leases(self) -> list[Object]:
        return self._list(LEASES, f"{OPERATOR_LABEL}={operator_label(self._operator)}")

    def refuse_if_running(self) -> None:
        if sign := self._pods() or self._renewed_lease():
            raise SetupError(
                f"Operator {self._operator} is running: {sign}. Delete its Deployment or stop it, "
                "wait until it is gone, and try again. Nothing was changed."
            )

    def _pods(self) -> str | None:
        # A Pod outlives its Deployment while it drains. A child may have the same label.
        ours = self._list(_PODS, as_text(requirements_of(labels_of(self._operator))))
        pods = [pod for pod in ours if pod["spec"].get("serviceAccountName") == self._operator]
        try:
            url = _DEPLOYMENTS.path(self.namespace, self._operator)
            deployment = self._server.send(Request("GET", url))
        except NotFound:
            pass
        else:
            selector = as_text(requirements_of(deployment["spec"]["selector"]))
            pods += self._server.list(_PODS, self.namespace, selector, whole=True)
            if not pods and deployment["spec"].get("replicas"):
                return f"its Deployment in {self.namespace} is about to make Pods"
        for pod in pods:
            if pod.get("status", {}).get("phase") not in ("Succeeded", "Failed"):
                return f"it has the Pod {_name_of(pod)}"
        return None

    def _renewed_lease(self) -> str | None:
        """As a standby does, it trusts no timestamp and watches for a change."""
        held = [one for one in self._held() if _state_of(one) not in self._expired]
        if not held:
            return None
        seconds = min(max(Lease(one).duration for one in held), LONGEST_LEASE)
        self._say(f"Watching {count(len(held), 'Lease')} for {seconds} s, to see if it is renewed.")
        self._expired |= set(map(_state_of, held))
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)
            for lease in self._held():
                if _state_of(lease) not in self._expired:
                    return f"{Lease(lease).holder} renews the Lease {_name_of(lease)}"
        return None

    def _held(self) -> list[Object]:
        return [one for one in self.leases() if Lease(one).holder]

    def _list(self, resource: ResourceType, labels: str) -> list[Object]:
        if self._is_everywhere:
            try:
                return list(self._server.list(resource, "", labels, whole=True))
            except ApiError as error:
                if error.status != 403:
                    raise
        return list(self._server.list(resource, self.namespace, labels, whole=True))


def _state_of(lease: Object) -> tuple[str, str]:
    return lease["metadata"]["uid"], lease["metadata"]["resourceVersion"]


def _name_of(obj: Object) -> str:
    return f"{obj['metadata']['namespace']}/{obj['metadata']['name']}"
