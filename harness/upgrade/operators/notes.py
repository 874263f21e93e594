"""How these operators note their runs. A release may lack `RecordFile`, so they cannot use it."""

import json
import os
from pathlib import Path
from typing import Any

VERSION = os.environ["UPGRADE_VERSION"]
FOLDER = Path(os.environ["UPGRADE_FOLDER"])


def note(step: str, obj: dict[str, Any], revision: str = "") -> None:
    run = {"version": VERSION, "step": step, "name": obj["metadata"]["name"], "revision": revision}
    with (FOLDER / "runs.jsonl").open("a") as runs:
        runs.write(f"{json.dumps(run)}\n")
