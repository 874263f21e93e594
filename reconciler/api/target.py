"""Finding the `Operator` that a TARGET names. Only workers and `manifests` do this."""

import importlib
import importlib.util
import sys
import traceback
from pathlib import Path
from types import ModuleType

from reconciler.api.operator import Operator
from reconciler.api.tracebacks import is_ours, user_frames, user_traceback
from reconciler.errors import SetupError


def load_operator(target: str) -> Operator:
    """Import `file.py` or `package.module`, either with an optional `:attribute`."""
    location, colon, attribute = target.rpartition(":")
    if not colon or not attribute.isidentifier():
        location, attribute = target, ""
    try:
        is_file = location.endswith(".py") or "/" in location
        module = _import_file(Path(location)) if is_file else _import_module(location)
    except SetupError:
        raise
    except BaseException as error:
        raise SetupError(_explain(location, error)) from None
    operator = _named(module, location, attribute) if attribute else _only(module, location)
    if not operator._declarations:
        raise SetupError(
            f"Operator {operator.name} in {location} has no controllers. "
            'Add one with @app.reconcile("kind").'
        )
    return operator


def _import_file(file: Path) -> ModuleType:
    if file.is_dir():
        raise SetupError(f"{file} is a folder. Name the .py file in it that holds the Operator.")
    if not file.is_file():
        raise SetupError(f"{file} does not exist in {Path.cwd()}. Check the path to the operator.")
    if file.suffix != ".py":
        raise SetupError(f"{file} is not a Python file. Name the .py file that holds the Operator.")
    file = file.absolute()
    root, parts = file.parent, [] if file.stem == "__init__" else [file.stem]
    while (root / "__init__.py").is_file() and root.name.isidentifier():
        root, parts = root.parent, [root.name, *parts]
    name = ".".join(parts)
    taken = sys.stdlib_module_names | sys.modules.keys()
    # Behind the standard library if need be: a file may well be called operator.py.
    shadows = any(sibling.stem in sys.stdlib_module_names for sibling in root.glob("*.py"))
    sys.path.insert(len(sys.path) if shadows else 0, str(root))
    if parts and parts[0] not in taken and all(part.isidentifier() for part in parts):
        found = importlib.util.find_spec(name)
        if found and found.origin and Path(found.origin).samefile(file):
            return importlib.import_module(name)
    spec = importlib.util.spec_from_file_location("__operator__", file)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _import_module(name: str) -> ModuleType:
    sys.path.insert(0, str(Path.cwd()))
    missing = SetupError(
        f"There is no module {name!r} in {Path.cwd()} or among the installed packages. "
        "TARGET is file.py or package.module, either with an optional :attribute."
    )
    if not all(part.isidentifier() for part in name.split(".")):
        raise missing
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if error.name and f"{name}.".startswith(f"{error.name}."):
            raise missing from None
        raise


def _named(module: ModuleType, location: str, attribute: str) -> Operator:
    found = getattr(module, attribute, None)
    if isinstance(found, Operator):
        return found
    names = ", ".join(_operators(module))
    choices = f"Its operators are: {names}." if names else 'Add app = Operator("name") to it.'
    raise SetupError(f"{location} has no Operator named {attribute}. {choices}")


def _only(module: ModuleType, location: str) -> Operator:
    operators = _operators(module)
    distinct = set(operators.values())
    if not distinct:
        raise SetupError(f'{location} defines no Operator. Add app = Operator("name") to it.')
    if len(distinct) > 1:
        choices = " or ".join(f"{location}:{name}" for name in operators)
        raise SetupError(f"{location} defines several operators. Run {choices}.")
    return distinct.pop()


def _operators(module: ModuleType) -> dict[str, Operator]:
    return {name: value for name, value in vars(module).items() if isinstance(value, Operator)}


def _explain(location: str, error: BaseException) -> str:
    frames = user_frames(error)
    place = f"{frames[-1].filename}, line {frames[-1].lineno}" if frames else location
    innermost = traceback.extract_tb(error.__traceback__)[-1]
    if isinstance(error, ValueError) and is_ours(innermost.filename):
        return f"{place}: {error}"
    if isinstance(error, ModuleNotFoundError):
        return f"{place}: {error}. Install it for {sys.executable}, or mend the import."
    return f"{location} could not be imported. Mend this error:\n{user_traceback(error)}"
