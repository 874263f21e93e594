"""What `app.run()` tells the processes that it becomes, so that they find the same operator.

A program may spread its controllers over modules that only its main file imports. So the file
that holds the `Operator` is not enough to import.
"""

import os

import msgspec

from reconciler.declared import OperatorSpec
from reconciler.errors import SetupError
from reconciler.text import some

VARIABLE = "_RECONCILER_SCRIPT"


class Script(msgspec.Struct):
    target: str  # A handler may start another operator, which inherits the variable.
    folder: str  # Where Python looked first for the program's modules.
    holder: str  # The name of the module whose variable TARGET names.
    modules: list[str]  # Those whose import declared something, in that order.
    main_file: str  # Stands for `__main__` among them.
    names: list[str]  # Of its controllers and hooks.


def script_of(target: str) -> Script | None:
    text = os.environ.get(VARIABLE)
    script = msgspec.json.decode(text, type=Script) if text else None
    return script if script and script.target == target else None


def names_in(operator: OperatorSpec) -> list[str]:
    return [one.name for one in operator.controllers] + [one.name for one in operator.hooks]


def check_is_whole(imported: OperatorSpec, target: str) -> None:
    script, found = script_of(target), names_in(imported)
    if missing := [name for name in (script.names if script else ()) if name not in found]:
        raise SetupError(
            f"Each worker imports the operator anew, and that does not declare {some(missing)}. "
            'Declare it at the top level of a module, and not under `if __name__ == "__main__"` '
            "or in a function that is called there."
        )
