"""`app.run()`: turning `python my_operator.py` into `reconciler run my_operator.py`."""

import inspect
import os
import sys
import traceback
from collections.abc import Sequence


def run_as_script(operator: object, argv: Sequence[str] | None) -> None:
    if _is_being_imported():
        return
    if isinstance(argv, str):
        raise ValueError('argv takes a list of words, such as ["--workers", "4"].')
    arguments = [_target_of(operator), *map(str, sys.argv[1:] if argv is None else argv)]
    for stream in filter(None, (sys.stdout, sys.stderr)):
        stream.flush()
    # A fresh interpreter, so that the dispatcher holds none of the user's code.
    os.execv(sys.executable, [sys.executable, "-P", "-m", "reconciler", "run", *arguments])


def _is_being_imported() -> bool:
    """By a worker, another command or a test."""
    frames = (frame for frame, _ in traceback.walk_stack(None))
    modules = (frame.f_globals for frame in frames if frame.f_code.co_name == "<module>")
    return any(module.get("__name__") != "__main__" for module in modules)


def _target_of(operator: object) -> str:
    """An installed command only calls the module that holds the operator, so all are searched."""
    modules = [sys.modules["__main__"], *filter(inspect.ismodule, list(sys.modules.values()))]
    for module in modules:
        file = vars(module).get("__file__") or ""
        name = next((name for name, value in vars(module).items() if value is operator), None)
        if name and file.endswith(".py") and os.path.isfile(file):
            return f"{os.path.abspath(file)}:{name}"
    raise SystemExit(
        "Error: app.run() needs the Operator in a global variable of a .py file, since each "
        "worker imports that file. Define it at the top level of one."
    )
