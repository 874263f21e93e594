"""What was released is still there: the part that only a running operator shows."""

import sys

from released import records
from released.comparison import assert_keeps_every_release
from released.running_surface import describe_running


def test_released_routes_metrics_status_and_log_fields_stay(kube, run_operator, tmp_path):
    current = describe_running(kube, run_operator, tmp_path)
    if sys.platform != "linux":  # The process_* metrics are read from /proc.
        recorded = records.read(records.RELEASES[0], "running")
        current |= {name: recorded[name] for name in recorded if name.startswith("metric process_")}
    assert_keeps_every_release("running", current)
