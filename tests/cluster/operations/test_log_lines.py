"""Whole, attributed lines from every process, which no object can forge or hold up."""

import json
import subprocess

from support.command import RECONCILER
from support.objects import widget

from reconciler.testing import eventually

SOURCE = """
    import logging, sys

    @app.reconcile("widgets")
    def widgets(obj, ctx):
        spec = obj["spec"]
        for _ in range(spec.get("lines", 1)):
            logging.getLogger("library").info("Says %s", spec["text"] * spec.get("times", 1))
        record(name=obj["metadata"]["name"], attempt=ctx.attempt)
        if spec.get("fail"):
            print(spec["text"], file=sys.stderr)
            raise RuntimeError(spec["text"])
"""

FORGERY = "x\n2026-01-01 00:00:00 ERROR   forged\x1b[2J\u202e\r"


def test_json_lines_are_whole_and_attributed_across_workers(lab, kube):
    for number in range(12):
        kube.create(widget(f"w{number}", {"text": FORGERY, "times": 500, "lines": 3}))
    operator = lab.run(SOURCE, "--workers", 2, "--log-format", "json")
    lab.wait_for_records(12)
    assert operator.stop() == 0

    lines = [json.loads(line) for line in operator.log.splitlines()]
    assert f"watches namespace {kube.namespace}" in lines[0]["msg"]
    assert "2 workers of 16 threads" in lines[0]["msg"]
    said = [line for line in lines if line["logger"] == "library"]
    assert len(said) == 36
    assert {line["msg"] for line in said} == {"Says " + FORGERY * 500}
    assert {(line["controller"], line["attempt"]) for line in said} == {("widgets", 1)}
    assert {line["key"] for line in said} == {f"{kube.namespace}/w{n}" for n in range(12)}
    assert {line["worker"] for line in said} == {"0", "1"}


def test_the_reason_for_an_exit_is_a_json_line_too(lab):
    operator = lab.run("import missing_module", "--log-format", "json", wait=False)
    assert operator.wait() == 1
    [line] = map(json.loads, operator.log.splitlines())
    assert line["level"] == "error"
    assert "missing_module" in line["msg"]


def test_text_forges_nothing_and_a_repeated_failure_has_one_traceback(lab, kube):
    operator = lab.run(SOURCE)
    kube.create(widget("a", {"text": FORGERY, "fail": True}))
    operator.wait_for_log("Failed again", count=3)
    assert operator.stop() == 0

    assert operator.log.count("Traceback") == 1
    assert f"[controller=widgets key={kube.namespace}/a attempt=2 worker=0] Says" in operator.log
    assert not {"\x1b", "\u202e"} & set(operator.log)
    assert not [line for line in operator.log.splitlines() if line.startswith("2026-01-01 00:00")]


def test_a_log_that_nobody_reads_stalls_nothing_and_the_loss_is_reported(lab, kube, control_plane):
    arguments = ["run", lab.write(SOURCE), "--kubeconfig", control_plane.kubeconfig]
    with subprocess.Popen(
        [RECONCILER, *arguments, "-n", kube.namespace], stderr=subprocess.PIPE, text=True
    ) as operator:
        try:
            kube.create(widget("loud", {"text": "x", "times": 50_000, "lines": 150}))
            lab.wait_for_records(1, name="loud", timeout=60)
            kube.create(widget("later", {"text": "x"}))
            eventually(lambda: lab.records(name="later"))
            assert any("log lines were dropped" in line for line in operator.stderr)
        finally:
            operator.terminate()
            operator.stderr.read()
    assert operator.returncode == 0
