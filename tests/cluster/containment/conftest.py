import pytest
from support.command import run_command


@pytest.fixture
def start(lab, temp):
    return lambda *arguments, **options: lab.run(*arguments, env={"TMPDIR": str(temp)}, **options)


@pytest.fixture
def command(temp):
    return lambda *arguments: run_command(*arguments, cwd=temp, env={"TMPDIR": str(temp)})
