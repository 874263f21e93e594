"""The order of a lab's runs, judged as the demo, the load test and the chaos test judge it."""

from reconciler.testing.run_checks import find_disorder
from reconciler.testing.run_records import RecordedRun


def assert_runs_in_order(records):
    """No object was in two runs at once, or went back to an older size.

    Each record has its run's `name`, `size` and `began`. A run may leave several, and lasts until
    the `time` of its last one, so that a run which was killed counts too.
    """
    last_signs = {
        (one["name"], one["size"], one["pid"], one["began"]): one["time"] for one in records
    }
    runs = [RecordedRun(*run, end) for run, end in last_signs.items()]
    assert runs, "No run was recorded."
    violations = list(find_disorder(runs, fixed_workers=False))
    assert not violations, "\n".join(map(str, violations))
