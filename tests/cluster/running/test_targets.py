"""Every form of TARGET finds its operator, and every wrong one is explained."""

import subprocess
import sys

import pytest
from support.command import run_command, write_files
from support.objects import widget

APP = """\
from reconciler import Operator
app = Operator("found")
@app.reconcile("widgets")
def widgets(obj, ctx): pass
"""
RELATIVE = f"from .helper import VALUE\n{APP}"
LOAD = """
import sys
from reconciler.api.target import load_operator
print(load_operator(sys.argv[1]).name)
import colorsys, operator
assert colorsys.rgb_to_hls and operator.add, "the standard library is shadowed"
"""
STOPS_ITSELF = """\
import os, signal, workers
from reconciler import Operator
app = Operator("test")
@app.reconcile("widgets")
def widgets(obj, ctx):
    ctx.api_client  # Imports much of the standard library, late.
    print("ran with", workers.OWNER)
    os.kill(os.getppid(), signal.SIGTERM)
"""


def package(name, module):
    return {
        f"{name}/__init__.py": "",
        f"{name}/helper.py": "VALUE = 1",
        f"{name}/{module}": RELATIVE,
    }


FORMS = [
    ("op.py", {"op.py": APP}),
    ("op.py:app", {"op.py": APP + "other = Operator('other')"}),
    ("op", {"op.py": APP + "alias = app"}),
    ("{cwd}/a b:c/my-op.v2.py", {"a b:c/my-op.v2.py": f"import near\n{APP}", "a b:c/near.py": ""}),
    ("op.py", {"op.py": APP, "op/__init__.py": ""}),
    ("operator.py", {"operator.py": APP}),
    ("operator:app", {"operator.py": APP}),
    ("reconciler.py", {"reconciler.py": APP}),
    ("op", {"op.py": APP, "colorsys.py": ""}),
    ("op.py", {"op.py": APP, "colorsys/__init__.py": ""}),
    ("pkg.op:app", package("pkg", "op.py")),
    ("plain.op", {"plain/op.py": APP}),
    ("pkg/op.py", package("pkg", "op.py")),
    ("pkg/sub/../op.py", {**package("pkg", "op.py"), "pkg/sub/file": ""}),
    ("pkg/my-op.py", package("pkg", "my-op.py")),
    ("pkg/op.v2.py", package("pkg", "op.v2.py")),
    ("pkg.__main__", package("pkg", "op.py") | {"pkg/__main__.py": "from . import op"}),
    ("pkg/__init__.py", package("pkg", "__init__.py")),
    ("src/pkg/sub/op.py", {"src/pkg/__init__.py": "", **package("src/pkg/sub", "op.py")}),
    ("operator/main.py", package("operator", "main.py")),
    ("operator.main", package("operator", "main.py")),
    ("my-project/op.py", {"my-project/__init__.py": "", "my-project/op.py": APP}),
]


@pytest.mark.parametrize(("target", "files"), FORMS, ids=[target for target, _ in FORMS])
def test_the_operator_is_found_and_the_standard_library_stays_whole(tmp_path, target, files):
    write_files(tmp_path, files)
    command = [sys.executable, "-P", "-c", LOAD, target.format(cwd=tmp_path)]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert (result.stdout, result.stderr) == ("found\n", "")


@pytest.mark.parametrize("target", ["operator.py", "pkg.main:app"])
def test_an_operator_runs_beside_the_users_own_operator_and_workers_modules(
    tmp_path, control_plane, kube, namespace, target
):
    files = {"operator.py": STOPS_ITSELF, "workers.py": "OWNER = 'the user'", "secrets.py": ""}
    files |= package("pkg", "main.py") | {"pkg/main.py": f"from . import helper\n{STOPS_ITSELF}"}
    write_files(tmp_path, files)
    kube.create(widget("a"))
    flags = ("--kubeconfig", control_plane.kubeconfig, "-n", namespace)
    result = run_command("run", target, *flags, cwd=tmp_path)
    assert (result.returncode, result.stdout) == (0, "ran with the user\n"), result.stderr


MISTAKES = [
    ("nope.py", APP, "nope.py does not exist"),
    ("no.such", APP, "There is no module 'no.such'"),
    ("./", APP, "is a folder"),
    ("op.py:nope", APP, "no Operator named nope. Its operators are: app."),
    ("op.py:make()", APP, "is not the name of a variable"),
    ("op.py", "", "defines no Operator. Add app ="),
    ("op.py", APP + "b = Operator('b')", "Run op.py:app or op.py:b."),
    ("op.py", APP.partition("@")[0], "has no controllers"),
    ("op.py", "import not_installed", "line 1: No module named 'not_installed'. Install it"),
    ("op.py", APP + "app.events('pods')(widgets)", "line 5: Two controllers are named widgets"),
    ("op.py", APP.replace("obj, ctx", "obj"), "(obj, ctx)"),
    ("op.py", APP.replace('"widgets"', '"widgets", labels="a in b"'), "line 3: 'a in b' is not"),
    ("op.py", "import os; os._exit(3)", "exited with status 3 while importing"),
]


@pytest.mark.parametrize(("target", "source", "says"), MISTAKES, ids=[one[2] for one in MISTAKES])
def test_a_mistake_in_the_operator_gets_one_line(tmp_path, target, source, says):
    write_files(tmp_path, {"op.py": source})
    result = run_command("run", target, cwd=tmp_path)
    (line,) = result.stderr.splitlines()
    assert line.startswith("Error: ") and says in line
    assert (result.returncode, result.stdout) == (1, "")


@pytest.mark.parametrize("source", ["1 / 0", "def broken(:"])
def test_an_error_in_the_users_code_shows_only_their_frames_and_once(tmp_path, source):
    write_files(tmp_path, {"op.py": source})
    result = run_command("run", "op.py", "--workers", 2, cwd=tmp_path)
    (frame,) = [line for line in result.stderr.splitlines() if line.startswith("  File ")]
    assert 'op.py", line 1' in frame
    assert result.returncode == 1
