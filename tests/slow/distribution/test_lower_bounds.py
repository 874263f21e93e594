"""What `scripts/check-lower-bounds` would install and run. The script itself does the running."""

import subprocess
from importlib.metadata import requires

import pytest
from packaging.requirements import Requirement
from support.command import run_command
from support.paths import ROOT


def test_every_dependency_is_pinned_and_every_named_test_exists():
    command = [ROOT / "scripts/check-lower-bounds", "--list"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    declared = [Requirement(text) for text in requires("sharded-reconciler")]
    pinned = {line.partition("==")[0] for line in result.stdout.split() if "==" in line}
    assert pinned == {"setuptools", *(one.name for one in declared if not one.marker)}


@pytest.mark.parametrize("word", ["false", "0"])
def test_a_flag_whose_variable_says_no_stays_off(tmp_path, word):
    """Before 8.3, click turns a flag on for any value of its variable."""
    flags = ["--replica-shards=2", "--leader-elect-retry-period=0"]
    result = run_command("run", "a.py", *flags, cwd=tmp_path, env={"RECONCILER_LEADER_ELECT": word})
    # With --leader-elect on, the complaint would be that it contradicts --replica-shards.
    assert "A retry period of 0 s" in result.stderr
