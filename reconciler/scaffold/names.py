"""The names of a new project, which are checked before anything is written."""

import builtins
import importlib.util
import keyword
import os
import re
import sys
from pathlib import Path
from typing import Any, NamedTuple

from reconciler.errors import SetupError
from reconciler.typed.schema.resources import custom_resource
from reconciler.typed.structs import Resource

_LONGEST_NAME = 53  # That of a Helm release.
# The project's own folders, and what its files import.
_OTHER_MODULES = {
    *("build", "chart", "dist", "tests", "wheels"),
    *("hatchling", "mypy", "pytest", "ruff", "sharded_reconciler"),
}
_OTHER_CLASSES = {
    *("Annotated", "Any", "Client", "Column", "Condition", "Context", "ControlPlane", "Iterator"),
    *("FakeContext", "List", "Meta", "ObjectMeta", "Operator", "Part", "Resource", "RunOperator"),
    *("Shake", "Struct", "Waiting", *dir(builtins)),
}


class ProjectNames(NamedTuple):
    operator: str
    package: str
    group: str
    kind: str
    plural: str
    variable: str  # It holds an object of that kind.


def names_for(folder: Path, group: str | None, kind: str | None) -> ProjectNames:
    given = Path(os.path.abspath(folder)).name
    if len(given) > _LONGEST_NAME or not re.fullmatch("[a-z][a-z0-9]*([-_][a-z0-9]+)*", given):
        raise SetupError(
            f"{given!r} cannot name a project. Give the folder a name like web-shop: up to "
            f"{_LONGEST_NAME} lowercase letters, digits and '-', with a letter first."
        )
    operator, package = given.replace("_", "-"), given.replace("-", "_")
    if keyword.iskeyword(package) or package in _OTHER_MODULES or _is_installed(package):
        raise SetupError(f"Python has a use for the name {package}. Try {operator}-operator.")
    group = f"{operator}.example.com" if group is None else group
    if kind is None:
        kind = operator.removesuffix("-operator").title().replace("-", "")
    if kind in _OTHER_CLASSES:
        raise SetupError(f"The project has another use for the name {kind}. Pass another --kind.")
    try:
        probe: Any = custom_resource(group=group, version="v1", kind=kind)(
            type("Probe", (Resource,), {})
        )
    except ValueError as error:
        problem = re.sub(r"^(group|kind)=", r"--\1", str(error))
        raise SetupError(problem.replace("Pass crd=False, or use", "Use")) from None
    return ProjectNames(
        operator, package, group, kind, probe._definition.resource.plural, _snake(kind)
    )


def _is_installed(package: str) -> bool:
    """A folder that merely lies on the path is not, and may be the project's own."""
    if package in sys.stdlib_module_names:
        return True
    found = importlib.util.find_spec(package)
    return bool(found and found.origin)


def _snake(kind: str) -> str:
    name = re.sub("(?<=[a-z0-9])(?=[A-Z])", "_", kind).lower()
    others = {"app", "container", "ctx", "deployment", "labels", "part", "template"}
    return f"the_{name}" if keyword.iskeyword(name) or name in others else name
