"""Finding the `Operator` that a TARGET names. Only workers and `manifests` do this."""

import importlib
import importlib.util
import os
import sys
from pathlib import Path
from types import ModuleType

from reconciler.api.operator import Operator, registry_of
from reconciler.errors import SetupError
from reconciler.run.tracebacks import is_raised_by_us, user_frames, user_traceback
from reconciler.script import Script, script_of

_ALIAS = "__operator__"
# Environment variables, since `alias/__operator__.py` needs them in another process.
ALIASED_FILE, ALIASED_PACKAGE = "_RECONCILER_OPERATOR_FILE", "_RECONCILER_OPERATOR_PACKAGE"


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
        if script := script_of(target):
            module = _import_script(script)
        else:
            module = _import_file(Path(location)) if is_file else _import_module(location)
    except SetupError:
        raise
    except BaseException as error:
        raise SetupError(_explain(location, error)) from None
    operator = _operator_in(module, location, attribute)
    try:
        registry_of(operator).versions()
    except ValueError as error:
        raise SetupError(f"{location}: {error}") from None
    if not (
        registry_of(operator).declarations
        or registry_of(operator).hooks
        or registry_of(operator).converters
    ):
        raise SetupError(
            f"Operator {operator.name} in {location} has no controllers. "
            'Add one with @app.reconcile("kind"), or with app.include(part).'
        )
    return operator


def _import_script(script: Script) -> ModuleType:
    """Under the names that the program gave its modules, or each would make its own operator."""
    _add_to_path(Path(script.folder))
    imported = {
        name: _import_file(Path(script.main_file))
        if name == "__main__"
        else importlib.import_module(name)
        for name in dict.fromkeys([script.holder, *script.modules])
    }
    return imported[script.holder]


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
        return _import_as_alias(file, package=name.removesuffix(f".{file.stem}"))
    return importlib.import_module(name)


def _import_as_alias(file: Path, package: str = "") -> ModuleType:
    """Under a name by which a process that a handler spawns can import it too."""
    if _ALIAS in sys.modules:
        raise SetupError(f"No import can name {file}, nor its package. Rename one of the two.")
    os.environ[ALIASED_FILE], os.environ[ALIASED_PACKAGE] = str(file), package
    sys.path.append(str(Path(__file__).with_name("alias")))
    return execute_alias()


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
    return _import_as_alias(file).__name__


def execute_alias() -> ModuleType:
    spec = importlib.util.spec_from_file_location(_ALIAS, os.environ[ALIASED_FILE])
    assert spec is not None and spec.loader is not None
    module = sys.modules[_ALIAS] = importlib.util.module_from_spec(spec)
    if package := os.environ[ALIASED_PACKAGE]:
        # Its relative imports need the package, and Python would warn if the spec named none.
        module.__package__, module.__spec__ = package, None
    spec.loader.exec_module(module)
    return module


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
    # A main file may only import the modules that hold the operator and its controllers.
    imported = (vars(one) for one in vars(module).values() if isinstance(one, ModuleType))
    theirs = (it for names in imported for it in names.values() if isinstance(it, Operator))
    distinct = set(operators.values() or theirs)
    if (
        not distinct
        and hasattr(module, "__path__")
        and importlib.util.find_spec(f"{module.__name__}.__main__")
    ):
        raise SetupError(f"{location} defines no Operator. Try {module.__name__}.__main__.")
    if not distinct:
        raise SetupError(f'{location} defines no Operator. Add app = Operator("name") to it.')
    if len(distinct) > 1:
        choices = " or ".join(f"{location}:{name}" for name in operators) or "the module of one"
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
