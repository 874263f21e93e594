"""An operator with its endpoints on, and the commands that someone on call would run."""

import http.client
import json
from dataclasses import dataclass
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families
from support.command import run_command

from reconciler.control.client import call
from reconciler.testing import eventually

SOURCE = """
    import os
    from reconciler import Permanent, Requeue

    @app.reconcile("widgets", on="generation")
    def widgets(obj, ctx):
        spec = obj["spec"]
        record(name=obj["metadata"]["name"], attempt=ctx.attempt)
        if "gate" in spec:
            gate(spec["gate"])
        if "fail" in spec:
            raise RuntimeError(spec["fail"])
        if "permanent" in spec:
            raise Permanent(spec["permanent"])
        if "requeue" in spec:
            return Requeue(after=spec["requeue"])
        if "exit" in spec and ctx.attempt == 1:
            os._exit(1)
"""


@dataclass
class Observed:
    operator: object
    control: Path
    address: str

    def get(self, path):
        connection = http.client.HTTPConnection(self.address, timeout=30)
        try:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.status, response.read().decode()
        finally:
            connection.close()

    def samples(self):
        families = text_string_to_metric_families(self.get("/metrics")[1])
        return [sample for family in families for sample in family.samples]

    def total(self, metric, /, **labels):
        found = [
            s for s in self.samples() if s.name == metric and labels.items() <= s.labels.items()
        ]
        assert found, f"No sample of {metric} has {labels}"
        return sum(sample.value for sample in found)

    def command(self, *arguments):
        return run_command(*arguments, "--control", self.control, cwd=self.control.parent)

    def output(self, *arguments):
        result = self.command(*arguments)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def status(self):
        return json.loads(self.output("status", "--json"))

    def explain_when(self, state, key, controller="widgets"):
        """What the command prints, once the key is in this state."""

        def printed():
            assert call(self.control, "explain", controller=controller, key=key)["state"] == state
            text = self.output("explain", controller, key)
            assert text.startswith(f"{controller} {key}: {state}\n")
            return text

        return eventually(printed)


def observe(lab, control, source, *flags, **options):
    endpoints = ["--metrics-bind-address=127.0.0.1:0", "--health-probe-bind-address=127.0.0.1:0"]
    operator = lab.run(source, "--control", control, *endpoints, *flags, **options)
    return Observed(operator, control, operator.wait_for_log(r"Serving .* on (\S+)\.")[1])
