"""The load test's arithmetic and options."""

import pytest
from click.testing import CliRunner

from harness.loadtest.command import main
from harness.loadtest.edits import Edit
from harness.loadtest.trial import latencies, percentile
from reconciler.testing.run_records import RecordedRun


def test_a_coalesced_edit_waits_for_the_run_that_covers_it():
    edits = [Edit("a", revision, sent=revision) for revision in (1, 2, 3, 4)]
    runs = [RecordedRun("a", 1, pid=1, start=1, end=4), RecordedRun("a", 3, pid=1, start=4, end=7)]
    assert latencies(edits, runs) == [3, 5, 4]
    assert [percentile(range(1, 201), percent) for percent in (50, 99)] == [100, 198]


@pytest.mark.parametrize(
    "option",
    ["--context=a", "--kubeconfig=", "--workers=1,0", "--edits-per-second=nan", "--duration=0"],
)
def test_a_bad_option_is_refused_by_name(option):
    result = CliRunner().invoke(main, [option])
    assert result.exit_code == 2
    assert option.partition("=")[0] in result.stderr
