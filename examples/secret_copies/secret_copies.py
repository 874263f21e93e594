"""Copy a Secret to every namespace that a selector matches, and take it back from the others.

    cd examples/secret_copies
    reconciler run secret_copies.py --local --apply manifests

Whoever may create a SecretCopy can copy any Secret, so grant that only to administrators.
"""

from kubernetes.client import V1LabelSelector, V1Namespace, V1ObjectMeta, V1Secret

from reconciler import (
    Column,
    Condition,
    Context,
    Operator,
    Permanent,
    ReferencedBy,
    Resource,
    SelectedBy,
    Struct,
    Watch,
    custom_resource,
)


class Source(Struct):
    namespace: str
    name: str


class SecretCopySpec(Struct):
    source: Source
    namespace_selector: V1LabelSelector
    """The namespaces that get a copy, under the source's name."""


class SecretCopyStatus(Struct):
    copies: int | None = None
    conditions: list[Condition] | None = None


@custom_resource(
    group="copies.example.com",
    version="v1",
    scope="Cluster",
    columns=[Column("Copies", ".status.copies")],
)
class SecretCopy(Resource):
    spec: SecretCopySpec
    status: SecretCopyStatus | None = None


app = Operator("secret-copies")


@app.reconcile(
    SecretCopy,
    owns=[V1Secret],
    watches=[
        Watch(V1Secret, to=ReferencedBy("spec.source.name")),
        Watch(V1Namespace, to=SelectedBy("spec.namespaceSelector")),
    ],
    ready="Ready",
    backoff=(1, 300),
)
def copy(wish: SecretCopy, ctx: Context) -> None:
    source = wish.spec.source
    secret = ctx.get(V1Secret, source.name, source.namespace)
    if secret is None:  # The copies stay, since it may be on its way back.
        raise Permanent(f"There is no Secret {source.namespace}/{source.name}.")

    targets = [
        one.metadata.name
        for one in ctx.list(V1Namespace, labels=wish.spec.namespace_selector)
        if one.metadata and not one.metadata.deletion_timestamp
        if one.metadata.name != source.namespace
    ]
    taken = []
    for namespace in targets:
        metadata = V1ObjectMeta(name=source.name, namespace=namespace)
        existing = ctx.get(V1Secret, source.name, namespace)
        if existing and not is_copy(existing, wish):
            taken.append(namespace)
        else:
            ctx.apply(V1Secret(metadata=metadata, type=secret.type, data=secret.data))
    ctx.prune()
    ctx.set_status(SecretCopyStatus(copies=len(targets) - len(taken)))
    if taken:  # Only now, so that one namespace holds up no other.
        raise Permanent(f"These namespaces have a Secret {source.name} of their own: {taken}.")


def is_copy(secret: V1Secret, wish: SecretCopy) -> bool:
    owners = (secret.metadata and secret.metadata.owner_references) or []
    return any(owner.uid == wish.metadata.uid for owner in owners)
