"""What `scripts/check-lower-bounds` would install and run. The script itself does the running."""

import shutil
import subprocess
import sys
from importlib.metadata import requires

import pytest
from packaging.requirements import Requirement
from support.command import run_command, write_files
from support.paths import ROOT


@pytest.fixture
def checkout(tmp_path):
    """The script in a project of its own, which is set up already."""
    files = {"scripts/setup": "#!/bin/sh\n", "scripts/lower-bound-tests.txt": ""}
    write_files(tmp_path, files | {".venv/bin/python": f'#!/bin/sh\nexec "{sys.executable}" "$@"'})
    for program in ("scripts/setup", ".venv/bin/python"):
        (tmp_path / program).chmod(0o755)
    for file in ("scripts/check-lower-bounds", "setup.cfg", "pyproject.toml"):
        shutil.copy(ROOT / file, tmp_path / file)
    return tmp_path


def listing(checkout):
    command = [checkout / "scripts/check-lower-bounds", "--list"]
    return subprocess.run(command, capture_output=True, text=True)


def test_every_dependency_is_pinned_and_every_named_test_exists(checkout):
    shutil.copy(ROOT / "scripts/lower-bound-tests.txt", checkout / "scripts")
    shutil.copytree(ROOT / "tests", checkout / "tests", ignore=lambda *_: ["__pycache__"])
    result = listing(checkout)
    assert result.returncode == 0, result.stderr
    declared = [Requirement(text) for text in requires("sharded-reconciler")]
    pinned = {line.partition("==")[0] for line in result.stdout.split() if "==" in line}
    assert pinned == {"setuptools", *(one.name for one in declared if not one.marker)}


def test_a_test_is_found_wherever_it_lies_and_a_lost_one_is_named(checkout):
    names = "test_whole.py  # A file.\ntest_one\n"
    tests = {"tests/a/test_whole.py": "", "tests/b/c/test_x.py": "def test_one():\n    pass\n"}
    write_files(checkout, tests | {"scripts/lower-bound-tests.txt": names})
    found = listing(checkout).stdout.split()
    assert found[-2:] == ["tests/a/test_whole.py", "tests/b/c/test_x.py::test_one"]
    (checkout / "tests/b/c/test_x.py").unlink()
    result = listing(checkout)
    assert result.returncode == 1
    assert "There is no test_one" in result.stderr


def test_a_dependency_without_a_lower_bound_is_refused(checkout):
    write_files(checkout, {"setup.cfg": "[options]\ninstall_requires =\n    a>=1,<2\n    b\n"})
    result = listing(checkout)
    assert result.returncode == 1
    assert "Cannot read a lower bound in 'b'" in result.stderr


@pytest.mark.parametrize("word", ["false", "0"])
def test_a_flag_whose_variable_says_no_stays_off(tmp_path, word):
    """Before 8.3, click turns a flag on for any value of its variable."""
    flags = ["--replica-shards=2", "--leader-elect-retry-period=0"]
    result = run_command("run", "a.py", *flags, cwd=tmp_path, env={"RECONCILER_LEADER_ELECT": word})
    # With --leader-elect on, the complaint would be that it contradicts --replica-shards.
    assert "A retry period of 0 s" in result.stderr
