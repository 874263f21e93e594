"""Writes down the surface of the installed release. `scripts/record-release` runs it.

It has the form of a test because it needs the release's own fixtures.
"""

import os
from pathlib import Path

from released import records
from released.command_surface import describe_commands
from released.python_surface import describe_fixtures, describe_python
from released.running_surface import describe_running


def test_record(kube, run_operator, tmp_path):
    parts = {
        "python": describe_python(),
        "fixtures": describe_fixtures(tmp_path),
        "commands": describe_commands(),
        "running": describe_running(kube, run_operator, tmp_path),
    }
    folder = Path(os.environ["RECORD_INTO"])
    folder.mkdir(exist_ok=True)
    for part, surface in parts.items():
        assert surface, f"Nothing was found for {part}.json."
        records.write(folder, part, surface)
