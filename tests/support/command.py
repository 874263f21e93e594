"""Running the installed `reconciler` command to its end, as a user's shell would."""

import os
import subprocess
import sys
from pathlib import Path

RECONCILER = Path(sys.executable).with_name("reconciler")


def run_command(*arguments, cwd, env=None, typed=""):
    """The finished process. `typed` is its standard input."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("RECONCILER_")}
    return subprocess.run(
        [RECONCILER, *map(str, arguments)],
        cwd=cwd,
        env={**inherited, "no_proxy": "127.0.0.1", "NO_PROXY": "127.0.0.1", **(env or {})},
        input=typed,
        capture_output=True,
        text=True,
        timeout=120,
    )


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
