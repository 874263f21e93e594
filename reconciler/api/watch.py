"""Related objects: what to watch, and which keys a change of it wakes."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from reconciler.declared import OWN_NAMESPACE, ClusterSet, WatchSpec
from reconciler.objects.filters import Filter, check_filter
from reconciler.objects.names import check_namespace
from reconciler.objects.paths import path
from reconciler.objects.selectors import check_fields, parse_labels
from reconciler.objects.values import check_selector, check_text, shown
from reconciler.routes import DESTINATIONS, Destination, Route
from reconciler.typed.conversion import Kind, spelling_of

Mapper = Callable[[Any, Any], Any]


@dataclass(frozen=True)
class Clusters:
    """The clusters whose kubeconfigs lie in the Secrets with these labels."""

    name: str
    _: KW_ONLY
    labels: str
    namespace: str = OWN_NAMESPACE

    def __post_init__(self) -> None:
        check_text("The name of Clusters", self.name)
        if self.namespace != OWN_NAMESPACE:
            check_namespace(self.namespace)
        if not parse_labels(check_selector("labels", self.labels)):
            raise ValueError("Clusters needs labels that pick its Secrets, such as 'fleet=true'.")


def set_of(clusters: object) -> ClusterSet:
    if not isinstance(clusters, Clusters):
        raise ValueError(f"Pass Clusters(name, labels=...), and not {shown(clusters)}.")
    return ClusterSet(clusters.name, clusters.labels, clusters.namespace)


@dataclass(frozen=True)
class Watch:
    """Stands wherever a kind does in `owns`, `watches` and `reads`."""

    kind: Kind
    _: KW_ONLY
    namespace: str | None = None
    labels: str = ""
    fields: str = ""
    on: Filter = "any"
    to: str | Destination | Mapper | None = None
    metadata_only: bool = False
    optional: bool = False
    clusters: Clusters | None = None
    anywhere: bool = False

    def __post_init__(self) -> None:
        if self.clusters is not None:
            set_of(self.clusters)
        if spelling_of(self.kind).startswith("*"):
            raise ValueError(
                "A watch is of one kind. For kinds that are learnt at run time, use "
                "ctx.list(kind, track=True) with app.permit('*', verbs)."
            )
        if self.namespace not in (None, OWN_NAMESPACE):
            check_namespace(self.namespace)
        parse_labels(check_selector("labels", self.labels))
        check_fields(check_selector("fields", self.fields))
        on = check_filter(self.on)
        object.__setattr__(self, "on", on)  # An iterator can be read only once.
        for text in on if self.metadata_only and isinstance(on, tuple) else ():
            if path(text).steps[0] != "metadata":
                raise ValueError(f"A metadata_only watch cannot see {text}. Drop one of the two.")
        to = self.to
        if isinstance(to, type) and issubclass(to, Destination):
            raise ValueError(f"to= takes {DESTINATIONS}. Put brackets after {to.__name__}.")
        if to == "" or not (isinstance(to, str | Destination | None) or callable(to)):
            raise ValueError(f"to= takes {DESTINATIONS}, not {to!r}.")


def as_watches(option: str, entries: Sequence[Kind | Watch]) -> list[Watch]:
    if isinstance(entries, str | type | Watch):
        raise ValueError(f"{option}= takes a list. Put its entry in brackets: {option}=[...].")
    if not isinstance(entries, Iterable):
        raise ValueError(f"{option}= takes a list of kinds and watches, not {shown(entries)}.")
    return [entry if isinstance(entry, Watch) else Watch(entry) for entry in entries]


def watch_spec(watch: Watch, route: Route) -> WatchSpec:
    return WatchSpec(
        kind=spelling_of(watch.kind),
        route=route,
        namespace=watch.namespace and check_text("namespace=", watch.namespace),
        labels=check_selector("labels", watch.labels).strip(),
        fields=check_selector("fields", watch.fields),
        on=check_filter(watch.on),
        metadata_only=bool(watch.metadata_only),
        optional=bool(watch.optional),
        clusters=set_of(watch.clusters) if watch.clusters else None,
        anywhere=bool(watch.anywhere),
    )
