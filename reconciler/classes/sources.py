"""Finding the CRDs in a file, and the parts of one that its classes need."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from reconciler.errors import SetupError
from reconciler.kube.documents.reader import Malformed, read_documents
from reconciler.objects.values import Scope

MAX_BYTES = 32 * 2**20
_HELM_MARK = re.compile(rb"\{\{-?\s*(?:if |include |with |template |\.Values|\.Release|\.Chart)")


class CrdSchema(msgspec.Struct):
    root: dict[str, Any] = msgspec.field(default_factory=dict, name="openAPIV3Schema")


class CrdVersion(msgspec.Struct):
    name: str
    served: bool = True
    storage: bool = False
    schema: CrdSchema | None = None
    subresources: dict[str, Any] | None = None


class CrdNames(msgspec.Struct):
    kind: str
    plural: str


class ForeignCrd(msgspec.Struct):
    """The `spec` of a CustomResourceDefinition."""

    group: str
    names: CrdNames
    scope: Scope
    versions: list[CrdVersion]

    @property
    def name(self) -> str:
        return f"{self.names.plural}.{self.group}"


def crds_in(content: bytes, source: str) -> list[ForeignCrd]:
    """Other objects are passed over, since CRDs often come in a file that installs everything."""
    if len(content) > MAX_BYTES:
        raise SetupError(f"{source} has more than 32 MiB. Give it a file of only the CRDs.")
    try:
        documents = list(read_documents(content))
    except Malformed as error:
        if _HELM_MARK.search(content):
            raise SetupError(
                f"{source} has Helm's template marks, so it is no manifest yet. Render it: "
                "helm template CHART --include-crds | reconciler classes -"
            ) from None
        raise SetupError(f"{source} {error}. Correct it.") from None
    return [crd_from(one, source) for it in documents for one in _definitions_in(it)]


def crd_from(document: dict[str, Any], source: str) -> ForeignCrd:
    if document.get("apiVersion") == "apiextensions.k8s.io/v1beta1":
        raise SetupError(
            f"{source} has a CRD of v1beta1, which Kubernetes no longer accepts. Use a newer "
            "release of that file, or name the CRD to read it from a cluster."
        )
    try:
        return msgspec.convert(document.get("spec"), ForeignCrd)
    except msgspec.ValidationError as error:
        raise SetupError(
            f"{source} has a CRD whose spec is not whole: {error}. Give the complete CRD, "
            "and not a patch."
        ) from None


def _definitions_in(document: Any) -> Iterator[dict[str, Any]]:
    match document:
        case {"kind": "CustomResourceDefinition"}:
            yield document
        case {"kind": "CustomResourceDefinitionList", "items": list(items)}:
            yield from (item for item in items if isinstance(item, dict))
        case {"kind": "List", "items": list(items)}:
            objects = (item for item in items if isinstance(item, dict))
            yield from (it for it in objects if it.get("kind") == "CustomResourceDefinition")
