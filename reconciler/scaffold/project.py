"""Writing a new project's files, all of them or none."""

import contextlib
import os
from pathlib import Path
from string import Template

from reconciler.errors import SetupError
from reconciler.scaffold import wheel
from reconciler.scaffold.names import ProjectNames
from reconciler.text import some

_TEMPLATES = Path(__file__).with_name("files")
_FILES = (
    *("{package}/api.py", "{package}/controller.py", "{package}/main.py", "sample.yaml"),
    *("tests/test_controller.py", "tests/test_cluster.py"),
    *("pyproject.toml", "Dockerfile", "README.md", ".gitignore"),
)


def write_project(folder: Path, names: ProjectNames) -> None:
    values = names._asdict() | {"wheel": wheel.FILE_NAME}
    files = {f"{names.package}/__init__.py": b"", f"wheels/{wheel.FILE_NAME}": wheel.own_wheel()}
    for name in _FILES:
        template = _TEMPLATES / f"{Path(name).name.lstrip('.')}.template"
        text = Template(template.read_text("utf-8")).substitute(values)
        files[name.format(package=names.package)] = text.encode()
    if present := [name for name in files if os.path.lexists(folder / name)]:
        raise SetupError(
            f"{folder} has {some(present)} already. Choose another folder, or move that away."
        )
    try:
        with contextlib.ExitStack() as undo:
            for name, content in files.items():
                _create(folder / name, content, undo)
            undo.pop_all()
    except OSError as error:
        raise SetupError(
            f"Cannot write {error.filename or folder}: {error.strerror}. Choose another folder."
        ) from None


def _create(path: Path, content: bytes, undo: contextlib.ExitStack) -> None:
    for parent in (one for one in reversed(path.parents) if not one.exists()):
        parent.mkdir()
        undo.callback(parent.rmdir)
    with path.open("xb") as file:
        undo.callback(path.unlink)
        file.write(content)
