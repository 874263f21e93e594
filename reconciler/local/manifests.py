"""Reading Kubernetes manifests from files and folders."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from reconciler.errors import SetupError
from reconciler.kube.documents.reader import Malformed, read_documents

_SUFFIXES = (".yaml", ".yml", ".json")


def read_manifests(paths: Sequence[Path]) -> list[dict[str, Any]]:
    """Every object in these files, and in the manifests directly inside these folders."""
    return [obj for path in paths for file in _files(path) for obj in _read(file)]


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    files = sorted(file for file in path.iterdir() if file.suffix in _SUFFIXES and file.is_file())
    if not files:
        raise SetupError(f"{path} has no .yaml, .yml or .json file. Name a folder of manifests.")
    return files


def _read(file: Path) -> Iterator[dict[str, Any]]:
    try:
        documents = list(read_documents(file.read_bytes()))
    except OSError as error:
        raise SetupError(
            f"Cannot read {file}: {error.strerror}. Name a manifest or a folder of them."
        ) from error
    except Malformed as error:
        raise SetupError(f"{file} {error}. Correct it.") from None
    for number, document in enumerate(documents, start=1):
        if document is not None:
            yield from _objects(document, where=f"Document {number} of {file}")


def _objects(document: Any, *, where: str) -> Iterator[dict[str, Any]]:
    match document:
        case {"kind": str(kind), "items": list() | None as items} if _is_list(document):
            # In the API server's own lists, only the list says what its items are.
            implied = {"apiVersion": document.get("apiVersion"), "kind": kind.removesuffix("List")}
            for item in items or ():
                is_bare = isinstance(item, dict) and not any(map(item.get, implied))
                yield from _objects(item | implied if is_bare else item, where=where)
        case {"metadata": {"name": int() | float()} | {"namespace": int() | float()}}:
            raise SetupError(
                f"{where} has a name or a namespace that reads as a number or a boolean. "
                "Put it in quotes."
            )
        case {"apiVersion": str(), "kind": str(kind), "metadata": {"name": str()}} if kind:
            yield document
        case _:
            raise SetupError(
                f"{where} is not a Kubernetes object. Give it apiVersion, kind and metadata.name."
            )


def _is_list(document: dict[str, Any]) -> bool:
    """kubectl takes anything with `items` for a list, and so loses an object with such a field."""
    match document:
        case {"kind": kind, "metadata": {"name": name}} if name:
            return bool(kind.endswith("List"))
    return True
