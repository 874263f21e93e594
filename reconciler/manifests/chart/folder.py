"""Writing a chart into a folder that may hold an earlier one, and the user's own files."""

import json
from pathlib import Path

from reconciler.errors import SetupError
from reconciler.kube.documents.reader import Malformed, read_documents
from reconciler.manifests.chart.values import values_schema
from reconciler.manifests.printing import to_yaml
from reconciler.objects.values import Object

_MARK = "{{- /* Written by `reconciler manifests --helm`, which will undo any edit. */}}\n"
_VALUES = Path(__file__).with_name("values.template")


def write_chart(folder: Path, operator: str, templates: dict[str, str], has_lease: bool) -> None:
    try:
        _write(folder, operator, templates, has_lease)
    except OSError as error:
        raise SetupError(
            f"Cannot write the chart to {error.filename or folder}: {error.strerror}. "
            "Name another folder."
        ) from None


def _write(folder: Path, operator: str, templates: dict[str, str], has_lease: bool) -> None:
    if any(folder.glob("[!.]*")) and not (folder / "Chart.yaml").exists():
        raise SetupError(f"{folder} is neither empty nor a chart. Name a folder for it alone.")
    generated = folder / "templates" / "generated"
    present = {one: one.read_text("utf-8", "replace") for one in generated.glob("*.yaml")}
    ours = [one for one, text in present.items() if _MARK in text]
    files = {generated / name: _MARK + text for name, text in templates.items()}
    for clash in (files.keys() & present.keys()) - set(ours):
        raise SetupError(f"{clash} was not written by this command. Move it out of that folder.")
    schema_file = folder / "values.schema.json"
    values = _read(folder / "values.yaml")
    if (folder / "values.yaml").exists() and "crds" not in values:
        raise SetupError(
            f"{folder} has the values of another chart. Name a new folder, and move your own "
            "templates there. If this command did write it, put `crds: true` back in values.yaml."
        )
    schema = values_schema(values, _read(schema_file), has_lease=has_lease)
    files[schema_file] = json.dumps(schema, indent=2) + "\n"
    about = {"apiVersion": "v2", "name": operator, "version": "0.1.0"}
    once = {
        folder / "Chart.yaml": to_yaml([about]).removeprefix("---\n"),
        folder / "values.yaml": _VALUES.read_text("utf-8"),
    }
    generated.mkdir(parents=True, exist_ok=True)
    for path, text in (
        {path: it for path, it in once.items() if not path.exists()} | files
    ).items():
        path.write_text(text, "utf-8")
    for outdated in set(ours) - files.keys():
        outdated.unlink()


def _read(path: Path) -> Object:
    try:
        found = next(read_documents(path.read_bytes()), None) if path.exists() else None
    except Malformed as error:
        raise SetupError(f"{path} {error}. Correct it.") from None
    if not isinstance(found, dict | None):
        raise SetupError(f"{path} does not hold a map of names. Correct it, or delete it.")
    return found or {}
