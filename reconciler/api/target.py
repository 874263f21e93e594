"""Finding the `Operator` that a TARGET names. Only workers and `manifests` do this."""

import importlib
import importlib.util
import os
import sys
from pathlib import Path
from types import ModuleType

from reconciler.api.operator import Operator
from reconciler.api.tracebacks import is_raised_by_us, user_frames, user_traceback
from reconciler.errors import SetupError

_ALIAS = "__operator__"
ALIASED_FILE = "_RECONCILER_OPERATOR_FILE"  # An environment variable, for `alias/__operator__.py`.


def load_operator(target: str) -> Operator:
    """Import `file.py` or `package.module`, either with an optional `:attribute`."""
    location, colon, attribute = target.rpartition(":")
    if not colon or not attribute.isidentifier():
        if location.endswith(".py"):
            raise SetupError(
                f"{attribute!r} in {target} is not the name of a variable. "
                f"Write {location}, or {location}:app."
            )
        location, attribute = target, ""
    try:
        is_file = location.endswith(".py") or "/" in location
        module = _import_file(Path(location)) if is_file else _import_module(location)
    except SetupError:
        raise
    except BaseException as error:
        raise SetupError(_explain(location, error)) from None
    operator = _operator_in(module, location, attribute)
    try:
        operator._versions()
    except ValueError as error:
        raise SetupError(f"{location}: {error}") from None
    if not (operator._declarations or operator._hooks or operator._converters):
        raise SetupError(
            f"Operator {operator.name} in {location} has no controllers. "
            'Add one with @app.reconcile("kind").'
        )
    return operator


def _import_file(file: Path) -> ModuleType:
    if os.path.isdir(file):
        raise SetupError(f"{file} is a folder. Name the .py file in it that holds the Operator.")
    if not os.path.isfile(file):
        raise SetupError(f"{file} does not exist in {Path.cwd()}. Check the path to the operator.")
    if file.suffix != ".py":
        raise SetupError(f"{file} is not a Python file. Name the .py file that holds the Operator.")
    file = Path(os.path.abspath(file))  # Not resolved: a mounted ConfigMap is made of symlinks.
    root, parts = file.parent, [] if file.stem == "__init__" else [file.stem]
    while (root / "__init__.py").is_file() and (root.name.isidentifier() or not parts):
        root, parts = root.parent, [root.name, *parts]
    _add_to_path(root)
    is_alone = len(parts) == 1 and file.stem != "__init__"
    top = _import_top(parts[0], file if is_alone else root / parts[0] / "__init__.py")
    name = ".".join([top, *parts[1:]])
    if "." in file.stem and not is_alone:  # No import statement could name it.
        name = f"{name.removesuffix(file.stem)}{_ALIAS}"
        execute(name, file)
    return importlib.import_module(name)


def _add_to_path(root: Path) -> None:
    """First, but behind the standard library if it holds a namesake, such as operator.py."""
    shadows = any(
        os.path.isfile(root / file)
        for name in sys.stdlib_module_names
        for file in (f"{name}.py", f"{name}/__init__.py")
    )
    sys.path.insert(len(sys.path) if shadows else 0, str(root))


def _import_top(name: str, file: Path) -> str:
    """The name that imports this file: its own, unless that belongs to something else."""
    is_free = name.isidentifier() and name not in sys.stdlib_module_names | sys.modules.keys()
    found = importlib.util.find_spec(name) if is_free else None
    if found and found.origin and Path(found.origin).samefile(file):
        return name
    os.environ[ALIASED_FILE] = str(file)
    sys.path.append(str(Path(__file__).with_name("alias")))
    execute(_ALIAS, file)
    return _ALIAS


def execute(name: str, file: Path) -> None:
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)


def _import_module(name: str) -> ModuleType:
    root = Path.cwd()
    _add_to_path(root)
    missing = SetupError(
        f"There is no module {name!r} in {Path.cwd()} or among the installed packages. "
        "TARGET is file.py or package.module, either with an optional :attribute."
    )
    if not all(part.isidentifier() for part in name.split(".")):
        raise missing
    top, dot, rest = name.partition(".")
    for file in (root / top / "__init__.py", root / f"{top}.py"):
        if os.path.isfile(file):
            name = _import_top(top, file) + dot + rest
            break
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if error.name and f"{name}.".startswith(f"{error.name}."):
            raise missing from None
        raise


def _operator_in(module: ModuleType, location: str, attribute: str) -> Operator:
    """The one that `attribute` names, or else the only one."""
    if attribute and isinstance(found := getattr(module, attribute, None), Operator):
        return found
    operators = {name: value for name, value in vars(module).items() if isinstance(value, Operator)}
    if attribute:
        names = ", ".join(operators)
        choices = f"Its operators are: {names}." if names else 'Add app = Operator("name") to it.'
        raise SetupError(f"{location} has no Operator named {attribute}. {choices}")
    distinct = set(operators.values())
    if not distinct:
        raise SetupError(f'{location} defines no Operator. Add app = Operator("name") to it.')
    if len(distinct) > 1:
        choices = " or ".join(f"{location}:{name}" for name in operators)
        raise SetupError(f"{location} defines several operators. Run {choices}.")
    return distinct.pop()


def _explain(location: str, error: BaseException) -> str:
    frames = user_frames(error)
    place = f"{frames[-1].filename}, line {frames[-1].lineno}" if frames else location
    if isinstance(error, ValueError) and is_raised_by_us(error):
        return f"{place}: {error}"
    if isinstance(error, ModuleNotFoundError):
        return f"{place}: {error}. Install it for {sys.executable}, or mend the import."
    return f"{location} could not be imported. Mend this error:\n{user_traceback(error)}"
