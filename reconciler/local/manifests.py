"""Reading Kubernetes manifests from files and folders."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import yaml

from reconciler.errors import SetupError

_SUFFIXES = (".yaml", ".yml", ".json")


class _Loader(yaml.SafeLoader):
    """Reads dates and a lone `=` as the strings that they are to Kubernetes."""


for _tag in ("tag:yaml.org,2002:timestamp", "tag:yaml.org,2002:value"):
    _Loader.add_constructor(_tag, lambda loader, node: node.value)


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
        with file.open("rb") as stream:  # From a stream, errors quote no content, so no Secret.
            documents = list(yaml.load_all(stream, _Loader))
    except OSError as error:
        raise SetupError(
            f"Cannot read {file}: {error.strerror}. Name a manifest or a folder of them."
        ) from error
    except yaml.YAMLError as error:
        raise SetupError(f"{file} is not valid YAML. Correct this:\n{error}") from error
    for number, document in enumerate(documents, start=1):
        if document is not None:
            yield from _objects(document, where=f"Document {number} of {file}")


def _objects(document: Any, *, where: str) -> Iterator[dict[str, Any]]:
    match document:
        case {"kind": str(kind), "items": list(items)} if kind.endswith("List"):
            for item in items:
                yield from _objects(item, where=where)
        case {"apiVersion": str(), "kind": str(), "metadata": {"name": str()}}:
            yield document
        case _:
            raise SetupError(
                f"{where} is not a Kubernetes object. Give it apiVersion, kind and metadata.name."
            )
