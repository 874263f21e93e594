import tempfile
from pathlib import Path

import pytest
from support.command import run_command


@pytest.fixture(autouse=True)  # So it is made first, and goes only once the operators have ended.
def temp():
    """A TMPDIR that holds only this test's dispatchers. `tmp_path` is too long for a socket."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        yield Path(folder)


@pytest.fixture
def start(lab, temp):
    return lambda *arguments, **options: lab.run(*arguments, env={"TMPDIR": str(temp)}, **options)


@pytest.fixture
def command(temp):
    return lambda *arguments: run_command(*arguments, cwd=temp, env={"TMPDIR": str(temp)})
