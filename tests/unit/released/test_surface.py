"""What was released is still there: the part that shows without a cluster."""

from released import records
from released.command_surface import describe_commands
from released.comparison import assert_keeps_every_release
from released.python_surface import describe_fixtures, describe_python


def test_every_released_commit_has_its_records():
    lines = (records.FOLDER / "commits.txt").read_text().splitlines()
    commits = [line for line in lines if not line.startswith("#")]
    assert commits
    assert sorted(commit[:7] for commit in commits) == records.RELEASES


def test_released_names_and_signatures_stay():
    assert_keeps_every_release("python", describe_python())


def test_released_fixtures_stay(tmp_path):
    assert_keeps_every_release("fixtures", describe_fixtures(tmp_path))


def test_released_commands_options_and_variables_stay():
    assert_keeps_every_release("commands", describe_commands())
