"""What a test's handlers import. It is copied beside the operator, and keeps its files there."""

import json
import os
import time
from pathlib import Path

_HERE = Path(__file__).parent


def record(**fields):
    """Leave these fields, with `pid` and the monotonic `time`, for the test to read."""
    _append("records.jsonl", fields)


def gate(name="gate"):
    """Block until the test opens this gate."""
    _append("arrivals.jsonl", {"gate": name})
    while not is_open(name):
        time.sleep(0.01)


def is_open(name="gate"):
    return (_HERE / f"{name.replace('/', '%')}.open").exists()


def _append(file_name, fields):
    line = json.dumps({"pid": os.getpid(), "time": time.monotonic(), **fields}) + "\n"
    # One appending write, so that lines from several workers never interleave.
    with open(_HERE / file_name, "ab", buffering=0) as file:
        file.write(line.encode())
