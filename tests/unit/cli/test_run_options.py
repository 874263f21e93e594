"""The values that the options of `reconciler run` take, and those that they refuse."""

import subprocess
import sys

import pytest
from click.testing import CliRunner

from reconciler.cli import options
from reconciler.cli.main import main
from reconciler.process.cpus import usable_cores

HUGE = "9" * 400
WRONG_CALLS = [
    (["--workers", "0"], "from 1 to 256, or auto"),
    (["--workers", "many"], "from 1 to 256, or auto"),
    (["--threads", "0"], "--threads"),
    (["--timeout", "5 minutes"], "like 30, 500ms"),
    (["--shutdown-timeout", "-1"], "not a duration"),
    (["--resync-period", HUGE], "not a duration"),
    (["--max-worker-memory", "512"], "like 512Mi"),
    (["--max-worker-memory", f"{HUGE}G"], "like 512Mi"),
    (["--kube-api-qps", "0"], "above 0"),
    (["--kube-api-burst", "5"], "Add --kube-api-qps"),
    (["--concurrency", "widgets"], "Write NAME=N"),
    (["-n", "../x"], "at most 63 lowercase"),
    (["-n", ""], "It is empty"),
    (["--namespace-selector", "a in b"], "a in b"),
    (["-n", "a", "--namespace-selector", "a=b"], "not both"),
    (["--apply", "."], "--apply needs --local"),
    (["--local", "--apply", "no-such.yaml"], "does not exist"),
    (["--local", "--context", "a"], "Drop --kubeconfig and --context"),
    (["--kubeconfig", "caf\udce9"], "not valid UTF-8"),
    (["--wrokers", "2"], "--workers"),
]


@pytest.mark.parametrize(("flags", "says"), WRONG_CALLS, ids=[says for _, says in WRONG_CALLS])
def test_a_wrong_call_is_explained_and_exits_with_2(flags, says):
    result = CliRunner().invoke(main, ["run", "op.py", *flags])
    assert result.exit_code == 2
    assert says in result.output.splitlines()[-1]


def test_a_wrong_value_in_the_environment_names_its_variable():
    result = CliRunner().invoke(main, ["run", "op.py"], env={"RECONCILER_TIMEOUT": "soon"})
    assert result.exit_code == 2
    assert "RECONCILER_TIMEOUT" in result.output.splitlines()[-1]


def test_durations_and_sizes_are_read_in_their_units():
    assert list(map(options.duration, ["30", ".5", "500ms", "1h30m"])) == [30, 0.5, 0.5, 5400]
    assert list(map(options.size, ["512Mi", "2G", "1.5gib"])) == [2**29, 2 * 10**9, 3 * 2**29]


def test_workers_auto_is_the_usable_cores():
    assert options.worker_count("auto") == usable_cores()


@pytest.mark.parametrize("address", ["8080", "127.0.0.1:70000", "http://127.0.0.1:80", "::1:80"])
def test_a_malformed_address_is_a_wrong_call(address):
    result = CliRunner().invoke(main, ["run", "x.py", "--health-probe-bind-address", address])
    assert result.exit_code == 2
    assert "is not an address. Write one like :8080" in result.stderr


@pytest.mark.parametrize(
    ("flags", "cure"),
    [
        ("--leader-elect-renew-deadline=15s", "below --leader-elect-lease-duration"),
        ("--leader-elect-lease-duration=5s", "below --leader-elect-lease-duration"),
        ("--leader-elect-retry-period=10s", "above 0 and at most 8.33"),
        ("--leader-elect-retry-period=0", "above 0 and at most 8.33"),
        ("--replica-shards=4", "Give one of the two"),
    ],
)
def test_settings_that_cannot_fence_are_refused(flags, cure):
    result = CliRunner().invoke(main, ["run", "operator.py", "--leader-elect", flags])
    assert result.exit_code == 2
    assert cure in result.stderr


def test_the_dispatcher_loads_nothing_that_only_workers_and_other_commands_need():
    code = "import sys, reconciler.cli.main, reconciler.dispatcher.lifecycle; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-P", "-c", code], text=True).split()
    needless = {f"reconciler.{name}" for name in ("api", "run", "typed", "admin", "testing")}
    assert "reconciler.core" in loaded
    assert not needless.union(["rich", "yaml", "opentelemetry"]).intersection(loaded)
