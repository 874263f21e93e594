"""`app.run()`: turning `python my_operator.py` into `reconciler run my_operator.py`."""

import inspect
import os
import sys
import traceback
from collections.abc import Collection, Sequence
from types import ModuleType

import msgspec

from reconciler.declared import OperatorSpec
from reconciler.script import VARIABLE, Script, names_in


def modules_being_run() -> list[str]:
    """Those whose top level is on the stack, the innermost first."""
    frames = (frame for frame, _ in traceback.walk_stack(None))
    return [it.f_globals.get("__name__", "") for it in frames if it.f_code.co_name == "<module>"]


def run_as_script(
    operator: object, spec: OperatorSpec, modules: Collection[str], argv: Sequence[str] | None
) -> None:
    """`modules` are those in which something was declared."""
    if isinstance(argv, str):
        raise ValueError('argv takes a list of words, such as ["--workers", "4"].')
    holder, name = _holder_of(operator)
    target = f"{os.path.abspath(str(holder.__file__))}:{name}"
    main_file = os.path.abspath(getattr(sys.modules["__main__"], "__file__", None) or "")
    has_file = {name: name in sys.modules for name in modules} | {
        "__main__": main_file.endswith(".py")
    }
    importable = [name for name in modules if has_file[name]]
    folder = os.path.abspath(sys.path[0])
    script = Script(target, folder, holder.__name__, importable, main_file, names_in(spec))
    os.environ[VARIABLE] = msgspec.json.encode(script).decode()
    arguments = [target, *map(str, sys.argv[1:] if argv is None else argv)]
    for stream in filter(None, (sys.stdout, sys.stderr)):
        stream.flush()
    # A fresh interpreter, so that the dispatcher holds none of the user's code.
    os.execv(sys.executable, [sys.executable, "-P", "-m", "reconciler", "run", *arguments])


def _holder_of(operator: object) -> tuple[ModuleType, str]:
    """An installed command only calls the module that holds the operator, so all are searched."""
    modules = [sys.modules["__main__"], *filter(inspect.ismodule, list(sys.modules.values()))]
    for module in modules:
        file = vars(module).get("__file__") or ""
        name = next((name for name, value in vars(module).items() if value is operator), None)
        if name and file.endswith(".py") and os.path.isfile(file):
            return module, name
    raise SystemExit(
        "Error: app.run() needs the Operator in a global variable of a .py file, since each "
        "worker imports that file. Define it at the top level of one."
    )
