"""Runs an operator given as source text, and reads back what its handlers recorded."""

import json
import re
import shutil
import textwrap

from reconciler.testing import eventually
from support import probe
from support.command import run_command

# A source that uses `app` and does not define it begins with this.
HEAD = """\
from probe import gate, is_open, record
from reconciler import Operator

app = Operator("test")
"""


class Lab:
    def __init__(self, directory, run_operator):
        self.directory = directory
        self.control = f"--control={directory / 'control'}"  # The flag that `command` relies on.
        self._run_operator = run_operator
        shutil.copy(probe.__file__, directory)

    def write(self, source, name="operator_under_test.py"):
        path = self.directory / name
        lacks_app = re.search(r"[\s@]app\.", source) and not re.search("app = |import app", source)
        path.write_text((HEAD if lacks_app else "") + textwrap.dedent(source))
        return path

    def run(self, source, *flags, wait=True, **options):
        """Start it and, with `wait`, return once a controller has started."""
        operator = self._run_operator(self.write(source), *flags, **options)
        if wait:
            operator.wait_for_log(r"Controller \S+ started", timeout=60)
        return operator

    def command(self, *words):
        return run_command(*words, self.control, cwd=self.directory).stdout

    def records(self, **fields):
        """The records that have these values, oldest first."""
        return _read(self.directory / "records.jsonl", fields)

    def wait_for_records(self, count=1, /, *, timeout=30, **fields):
        """Wait until at least `count` records have these values, and return them all."""
        __tracebackhide__ = True

        def enough():
            found = self.records(**fields)
            assert len(found) >= count, (
                f"{len(found)} of {count} records match {fields}; the latest: {self.records()[-5:]}"
            )
            return found

        return eventually(enough, timeout=timeout)

    def gate(self, name="gate"):
        return Gate(self.directory, name)


class Gate:
    """Closed at first. A handler's `probe.gate(name)` blocks while it is."""

    def __init__(self, directory, name):
        self._name = name
        self._marker = directory / f"{name.replace('/', '%')}.open"
        self._arrivals = directory / "arrivals.jsonl"

    def open(self):
        self._marker.touch()

    def close(self):
        self._marker.unlink(missing_ok=True)

    @property
    def arrivals(self):
        """The `pid` and `time` of every call that has reached the gate, open or not."""
        return _read(self._arrivals, {"gate": self._name})

    def wait_for_arrivals(self, count=1, *, timeout=30):
        __tracebackhide__ = True

        def enough():
            found = self.arrivals
            assert len(found) >= count, f"{len(found)} of {count} calls reached {self._name!r}"
            return found

        return eventually(enough, timeout=timeout)


def _read(path, fields):
    if not path.exists():
        return []
    *lines, _unfinished = path.read_text().split("\n")
    return [entry for entry in map(json.loads, lines) if fields.items() <= entry.items()]
