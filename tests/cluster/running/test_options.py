"""The options of `reconciler run`: their variables, and what they switch on."""

import json
import re
from pathlib import Path

from support.command import run_command, write_files
from support.objects import crd, widget
from support.operators import RECORDER
from support.processes import is_gone, worker_pids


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
