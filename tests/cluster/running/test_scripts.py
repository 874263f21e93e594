"""`app.run()` runs every controller that the program has declared."""

import subprocess
import sys

import pytest
from support.command import write_files
from support.objects import widget

from reconciler.testing.process import NO_LEASE, environment_with

CORE = """\
from reconciler import Operator
app = Operator("test")
@app.reconcile("gadgets")
def gadgets(obj, ctx): pass
"""
HANDLERS = """\
import multiprocessing, os, signal
from concurrent.futures import ProcessPoolExecutor
from pkg.core import app
def square(number):
    return number * number
@app.reconcile("widgets")
def widgets(obj, ctx):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        print("ran with", pool.submit(square, 3).result())
    os.kill(os.getppid(), signal.SIGTERM)
"""
LATE = """\
from pkg import core
def main():
    import pkg.handlers
    core.app.run()
main()
"""
GUARDED = """\
if __name__ == "__main__":
    app.events("pods", name="lost")(gadgets)
    app.run()
"""
FILES = {
    "pkg/__init__.py": "",
    "pkg/core.py": CORE,
    "pkg/handlers.py": HANDLERS,
    "pkg/op.v2.py": HANDLERS.replace("pkg.core", ".core"),
    "pkg/__main__.py": "from . import core, handlers\ncore.app.run()",
    "late.py": LATE,
    "guarded.py": CORE + GUARDED,
}


@pytest.fixture
def python(tmp_path, control_plane, namespace):
    write_files(tmp_path, FILES)
    flags = [f"--kubeconfig={control_plane.kubeconfig}", "-n", namespace]
    options = {"cwd": tmp_path, "env": environment_with(NO_LEASE), "text": True, "timeout": 60}
    return lambda *words: subprocess.run(
        [sys.executable, *words, *flags], capture_output=True, **options
    )


@pytest.mark.parametrize("command", ["-m pkg", "late.py", "-m reconciler run pkg/op.v2.py"])
def test_every_module_is_imported_and_can_be_by_a_spawned_process(python, kube, command):
    kube.create(widget("a"))
    result = python(*command.split())
    assert (result.returncode, result.stdout) == (0, "ran with 9\n"), result.stderr
    assert "Controller gadgets handles" in result.stderr and "Warning" not in result.stderr


def test_a_controller_that_no_import_declares_is_named(python):
    result = python("guarded.py")
    assert result.returncode == 1 and "that does not declare lost. Declare it" in result.stderr
