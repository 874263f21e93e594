"""The options of `reconciler run`: their values, their variables, and what they switch on."""

import json
import os
import re
from pathlib import Path

import pytest
from click.testing import CliRunner
from support.command import run_command, write_files
from support.objects import crd, widget
from support.operators import RECORDER
from support.processes import is_gone, worker_pids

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


def test_options_come_from_the_environment_and_flags_override_them(lab, namespace):
    env = {
        "RECONCILER_WORKERS": "2",
        "RECONCILER_THREADS": "5",
        "RECONCILER_NAMESPACE": f"default, {namespace}",
        "RECONCILER_LOG_FORMAT": "json",
    }
    operator = lab.run(RECORDER, "--threads", 3, env=env)
    assert len(worker_pids(operator)) == 2
    assert operator.stop() == 0
    summary, *_ = [json.loads(line)["msg"] for line in operator.log.splitlines()]
    assert f"namespace default, {namespace}" in summary
    assert "2 workers of 3 threads" in summary


def v1(folder, quota):
    return {f"{folder}/cpu.cfs_quota_us": f"{quota}\n", f"{folder}/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("groups", "files", "cores"),
    [
        ("", {}, 8),
        ("0::/", {"cpu.max": "max 100000\n"}, 8),
        ("0::/", {"cpu.max": "250000 100000\n"}, 3),
        ("0::/", {"cpu.max": "10000 100000\n"}, 1),
        ("0::/", {"cpu.max": "6400000 100000\n"}, 8),
        ("0::/pod/box", {"pod/cpu.max": "200000 100000", "pod/box/cpu.max": "400000 100000"}, 2),
        ("4:cpu,cpuacct:/", v1("cpu,cpuacct", -1), 8),
        ("5:cpuset:/\n4:cpu,cpuacct:/docker/box\n0::/", v1("cpu,cpuacct", 300000), 3),
        ("4:cpuacct,cpu:/box", v1("cpu/box", 200000), 2),
    ],
)
def test_auto_follows_the_affinity_and_the_cgroup(tmp_path, monkeypatch, groups, files, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(8)), raising=False)
    write_files(tmp_path, {"proc/self/cgroup": groups})
    write_files(tmp_path / "sys/fs/cgroup", files)
    assert usable_cores(tmp_path) == cores


def test_workers_auto_is_the_usable_cores():
    assert options.worker_count("auto") == usable_cores()


DEBUGGED = """\
import os, signal
from reconciler import Operator
app = Operator("test")
@app.reconcile("widgets")
def widgets(obj, ctx):
    breakpoint()
    print("went on")
    os.kill(os.getppid(), signal.SIGTERM)
"""


def test_a_breakpoint_takes_commands_and_suspends_the_timeout(
    tmp_path, control_plane, kube, namespace
):
    write_files(tmp_path, {"op.py": DEBUGGED})
    kube.create(widget("a", {"size": 6}))
    result = run_command(
        *("run", "op.py", "--threads", 1, "--timeout", "1s", "-n", namespace),
        cwd=tmp_path,
        env={"KUBECONFIG": str(control_plane.kubeconfig), "PYTHONBREAKPOINT": ""},
        typed="p obj['spec']['size'] * 7, ctx.stopping.wait(1.6)\ncontinue\n",
    )
    assert "(Pdb) (42, False)" in result.stdout
    assert "went on" in result.stdout
    assert result.returncode == 0


LOCAL = """\
import os, psutil, signal
from reconciler import Operator
app = Operator("test")
@app.reconcile("widgets")
def widgets(obj, ctx):
    family = psutil.Process(os.getppid()).children(recursive=True)
    print("ran", ctx.key, "among", *[one.pid for one in family])
    os.kill(os.getppid(), signal.SIGINT)
"""


def test_local_brings_a_cluster_with_the_manifests_and_takes_it_away(tmp_path):
    manifests = {"deploy/a.json": widget("sample"), "crd.yaml": crd("Widget")}
    write_files(tmp_path, {"op.py": LOCAL} | {k: json.dumps(v) for k, v in manifests.items()})
    flags = ("--local", "--apply", "deploy", "--apply", "crd.yaml")
    result = run_command("run", "op.py", *flags, cwd=tmp_path)

    assert result.returncode == 0, result.stderr
    family = re.search("ran default/sample among (.+)", result.stdout)[1].split()
    assert all(is_gone(int(pid)) for pid in family)
    kubeconfig = re.search(r"kubectl.* --kubeconfig[ =](\S+)", result.stdout)[1]
    assert not Path(kubeconfig).exists()
