"""Runs an operator, and describes its HTTP routes, metrics, `status --json` and JSON logs.

It uses only the plugin's fixtures and the command line, so it runs on every release.
"""

import json
import re
import subprocess
import sys
import tempfile
import urllib.error
import urllib.request
from pathlib import Path

import psutil
from prometheus_client.parser import text_string_to_metric_families

from reconciler.testing import eventually
from released.python_surface import describe_attributes, describe_value

PATHS = ["/metrics", "/healthz", "/healthz?verbose", "/readyz", "/readyz?verbose"]
# The labels whose values are a fixed set, which queries spell out.
ENUMERATED_LABELS = {"result", "priority", "state", "le"}

# Some metrics and fields appear only with an events handler, a failure or Leases.
SOURCE = """
import logging
from reconciler import Operator

app = Operator("surface")

@app.reconcile("configmaps", labels="surface")
def reconciled(obj, ctx):
    ctx.log.info("From ctx.log")
    logging.warning("From logging")
    raise RuntimeError("On purpose")

@app.events("configmaps", labels="surface")
def followed(event, ctx):
    pass
"""
LOG_LINES = {
    "the runtime": lambda line: line.get("level") == "info" and "worker" not in line,
    "ctx.log": lambda line: "From ctx.log" in line.values(),
    "logging in a handler": lambda line: "From logging" in line.values(),
    "a failed run": lambda line: "RuntimeError: On purpose" in json.dumps(line),
}


def describe_running(kube, run_operator, folder):
    (folder / "surface.py").write_text(SOURCE)
    metadata = {"name": "a", "labels": {"surface": "true"}}
    kube.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})
    with tempfile.TemporaryDirectory() as short_folder:  # A socket's path has a limit.
        control = Path(short_folder, "control")
        operator = run_operator(
            folder / "surface.py",
            "--replica-shards=2",
            f"--leader-elect-resource-namespace={kube.namespace}",
            "--leader-elect-retry-period=0.2",
            "--metrics-bind-address=127.0.0.1:0",
            "--health-probe-bind-address=127.0.0.1:0",
            "--log-format=json",
            f"--control={control}",
        )
        operator.wait_for_log("RuntimeError: On purpose", timeout=60)
        eventually(lambda: _is_at_work(_status(control)))
        surface = _describe_json("status", _status(control))
    connections = psutil.Process(operator.pid).net_connections("tcp")
    [port] = {one.laddr.port for one in connections if one.status == psutil.CONN_LISTEN}
    surface |= _describe_routes(port) | _describe_metrics(_request(port, "GET", "/metrics")[1])
    assert operator.stop() == 0
    surface |= _describe_logs(operator.log)
    # These exist only beside a control plane.
    surface["fixture run_operator"] = describe_value(run_operator)
    return surface | describe_attributes("fixture kube", kube)


def _status(control):
    command = [sys.executable, "-P", "-m", "reconciler", "status", "--json", "--control", control]
    return json.loads(subprocess.check_output(command))


def _is_at_work(status):
    """From then on, the same fields are null at every look."""
    return status["ready"] and [lease["state"] for lease in status["leases"]] == ["serving"] * 2


def _describe_json(name, value):
    kinds = {dict: "object", list: "list", str: "string", bool: "boolean"}
    surface = {name: {} if value is None else {"type": kinds.get(type(value), "number")}}
    if isinstance(value, dict):
        for field, item in value.items():
            surface |= _describe_json(f"{name}.{field}", item)
    elif isinstance(value, list):
        for item in value:
            surface |= _describe_json(f"{name}[]", item)
        if name == "status.checks":
            surface[name]["names"] = sorted(check["name"] for check in value)
    return surface


def _request(port, method, path):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    request = urllib.request.Request(f"http://127.0.0.1:{port}{path}", method=method)
    try:
        response = opener.open(request, timeout=30)
    except urllib.error.HTTPError as refusal:
        response = refusal
    with response:
        return response, response.read().decode()


def _describe_routes(port):
    surface = {}
    for path in PATHS:
        for method in ("GET", "HEAD"):
            response, _ = _request(port, method, path)
            facts = {"status": response.status, "content type": response.headers.get_content_type()}
            surface[f"route {method} {path}"] = facts
    return surface


def _describe_metrics(page):
    surface = {}
    for family in text_string_to_metric_families(page):
        for sample in family.samples:
            facts = {"type": family.type, "labels": sorted(sample.labels)}
            facts = surface.setdefault(f"metric {sample.name}", facts)
            for label in sorted(ENUMERATED_LABELS & sample.labels.keys()):
                values = facts.setdefault(f"values of {label}", [])
                if sample.labels[label] not in values:
                    values.append(sample.labels[label])
    return surface


def _describe_logs(log):
    lines, surface = [json.loads(line) for line in log.splitlines()], {}
    for source, matches in LOG_LINES.items():
        name, line = f"log line of {source}", next(filter(matches, lines), {})
        surface |= _describe_json(name, line)
        surface[name] |= {"level": line.get("level"), "ts": re.sub(r"\d", "0", str(line.get("ts")))}
    return surface
