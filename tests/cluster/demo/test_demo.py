import contextlib
import os
import re
import signal
import subprocess
import sys

from support.processes import descendant_pids, is_gone

from reconciler.testing import eventually


@contextlib.contextmanager
def demo(temp, *options):
    with subprocess.Popen(
        [sys.executable, "-P", "-m", "reconciler", "demo", *options],
        env={**os.environ, "TMPDIR": str(temp), "COLUMNS": "80", "TTY_COMPATIBLE": "0"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def test_the_demo_ends_with_a_plain_table_and_no_violation(temp, tmp_path, monkeypatch):
    (tmp_path / "operator.py").write_text("raise SystemExit('not the standard library')")
    monkeypatch.chdir(tmp_path)
    with demo(temp, "--objects=8", "--workers=2") as process:
        output, _ = process.communicate(timeout=300)
    assert process.returncode == 0, output
    assert re.search(r"^ +1 +[\d.]+ s +[\d.]+ +1\.00x +100% +0 *$", output, re.MULTILINE)
    assert re.search(r"^ +2 +[\d.]+ s +[\d.]+ +[\d.]+x +\d+% \d+% +0 *$", output, re.MULTILINE)
    assert "2 workers: 8/8 reconciled" in output
    assert "\x1b" not in output
    assert list(temp.iterdir()) == []


def test_ctrl_c_leaves_no_process_and_no_file(temp):
    with demo(temp, "--objects=40") as process:
        eventually(lambda: list(temp.glob("reconciler-runs-*/*.jsonl")), timeout=180)
        started = descendant_pids(process.pid)
        os.killpg(process.pid, signal.SIGINT)
        output, _ = process.communicate(timeout=60)
    assert process.returncode == 0, output
    assert "Stopped." in output and "Traceback" not in output
    assert started and eventually(lambda: all(map(is_gone, started)))
    assert list(temp.iterdir()) == []
