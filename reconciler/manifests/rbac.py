"""The least permissions that an operator's declarations need."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from reconciler.api.operator import Operator, registry_of
from reconciler.declared import ALL_NAMESPACES, OWN_NAMESPACE, ControllerSpec, WatchSpec
from reconciler.errors import SetupError
from reconciler.manifests.kinds import DeclaredKinds, GroupResource, how_to_state
from reconciler.objects.selectors import selected_name
from reconciler.objects.values import Object
from reconciler.registration.names import role_name
from reconciler.routes import ToOwner
from reconciler.typed.conversion import spelling_of

_GROUP = "rbac.authorization.k8s.io"
_EVENTS = GroupResource("events.k8s.io", "events", namespaced=True, has_status=False)
_NAMESPACES = GroupResource("", "namespaces", namespaced=False, has_status=True)
_SECRETS = GroupResource("", "secrets", namespaced=True, has_status=False)
_WATCH = ("list", "watch")
_READ = ("get", *_WATCH)  # A get goes to the server whenever the cache may be stale.
_WRITE = ("create", "patch", "delete")  # An apply that creates needs both of the first two.


class Permissions:
    def __init__(
        self, operator: Operator, namespace: str, watched: Sequence[str], *, in_member: bool = False
    ) -> None:
        self._in_member = in_member
        self._kinds = DeclaredKinds(operator)
        self._namespace = namespace
        # An operator that starts with none picks them as it runs, so they could be any.
        self._watched = watched or (ALL_NAMESPACES,)
        self._verbs: dict[str, dict[tuple[str, str, str], set[str]]] = defaultdict(dict)
        self._permits_writes = any(
            {"create", "patch", "*"} & {*it.verbs} for it in registry_of(operator).permits
        )
        for controller in registry_of(operator).spec().controllers:
            self._allow_controller(controller)
        for watch in (watch for hook in registry_of(operator).hooks for watch in hook.spec.reads):
            self._allow_reading(watch)
        for clusters in registry_of(operator).spec().cluster_sets:
            self.allow(_NAMESPACES, ["get"], name="kube-system")  # Its UID tells clusters apart.
            if not in_member:
                self.allow(_SECRETS, _WATCH, clusters.namespace)
                self.allow(_EVENTS, ["create", "patch"], clusters.namespace)
        for permit in registry_of(operator).permits:
            kind = self._kinds.resolve(spelling_of(permit.kind))
            self.allow(kind, permit.verbs, permit.namespace, permit.subresource)

    def allow(
        self,
        kind: GroupResource,
        verbs: Iterable[str],
        pinned: str | None = None,
        subresource: str = "",
        name: str = "",
    ) -> None:
        resource = (kind.group, f"{kind.plural}/{subresource}".rstrip("/"), name)
        for namespace in self._namespaces_of(kind, pinned):
            self._verbs[namespace].setdefault(resource, set()).update(verbs)

    def objects(self, account: str, labels: dict[str, str]) -> Iterator[Object]:
        name = role_name(account, self._namespace)
        subject = {"kind": "ServiceAccount", "name": account, "namespace": self._namespace}
        for namespace in sorted(self._verbs):
            if not (rules := self._rules(namespace)):
                continue
            kind = "Role" if namespace else "ClusterRole"
            place = {"namespace": namespace} if namespace else {}
            metadata = {"name": name, **place, "labels": labels}
            yield {"apiVersion": f"{_GROUP}/v1", "kind": kind, "metadata": metadata, "rules": rules}
            yield {
                "apiVersion": f"{_GROUP}/v1",
                "kind": f"{kind}Binding",
                "metadata": metadata,
                "roleRef": {"apiGroup": _GROUP, "kind": kind, "name": name},
                "subjects": [subject],
            }

    def _allow_controller(self, controller: ControllerSpec) -> None:
        owner = self._kinds.resolve(controller.primary.kind) if controller.primary else None
        if owner and controller.primary and controller.primary.in_members == self._in_member:
            writes_object = controller.finalizers or (controller.ready and not owner.has_status)
            self.allow(owner, (*_READ, "patch") if writes_object else _READ)
            if owner.has_status:
                self.allow(owner, ["patch"], subresource="status")
            if self._permits_writes or any(type(it.route) is ToOwner for it in controller.watches):
                # Some clusters demand this for a child that holds up its owner's deletion.
                self.allow(owner, ["update"], subresource="finalizers")
            # Events about a cluster-scoped object live in the default namespace.
            pinned = "default" if owner.namespaced is False else None
            self.allow(_EVENTS, ["create", "patch"], pinned)
        for watch in (one for one in controller.watches if one.in_members == self._in_member):
            kind = self._kinds.resolve(watch.kind)
            if not isinstance(watch.route, ToOwner):
                self._allow_reading(watch)
                continue
            if (
                kind.namespaced is None
                and owner
                and owner.namespaced
                and not controller.children_finalizer
            ):
                kind = kind._replace(namespaced=True)  # It could not be owned otherwise.
            self.allow(kind, _READ + _WRITE, watch.namespace)

    def _allow_reading(self, watch: WatchSpec) -> None:
        if watch.in_members != self._in_member:
            return
        kind, verbs = self._kinds.resolve(watch.kind), _WATCH if watch.metadata_only else _READ
        self.allow(kind, verbs, watch.namespace, name=selected_name(watch.fields))

    def _namespaces_of(self, kind: GroupResource, pinned: str | None) -> Iterable[str]:
        if kind.namespaced is False:
            return [ALL_NAMESPACES]
        if pinned is not None:
            return [self._namespace if pinned == OWN_NAMESPACE else pinned]
        if kind.namespaced is None and ALL_NAMESPACES not in self._watched:
            raise SetupError(
                f"Without a cluster, it cannot be known whether {kind.name} needs Roles or a "
                f"ClusterRole. State its scope with {how_to_state(kind.name)}."
            )
        return self._watched

    def _rules(self, namespace: str) -> list[Object]:
        everywhere = self._verbs.get(ALL_NAMESPACES, {}) if namespace else {}
        grouped: dict[tuple[str, str, tuple[str, ...]], list[str]] = defaultdict(list)
        for (group, resource, name), verbs in sorted(self._verbs[namespace].items()):
            if needed := verbs - everywhere.get((group, resource, ""), set()):
                grouped[group, name, tuple(sorted(needed))].append(resource)
        return [
            {"apiGroups": [group], "resources": resources, "verbs": list(verbs)}
            | ({"resourceNames": [name]} if name else {})
            for (group, name, verbs), resources in grouped.items()
        ]
