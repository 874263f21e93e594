"""The files that hold each release's surface: a map from a name to the facts about it."""

import json
from pathlib import Path

FOLDER = Path(__file__).parent
RELEASES = sorted(path.parent.name for path in FOLDER.glob("*/python.json"))


def read(release, part):
    return json.loads((FOLDER / release / f"{part}.json").read_text())


def write(folder, part, surface):
    """One name on each line, so that two releases can be compared with diff."""
    lines = [f"{json.dumps(name)}: {json.dumps(surface[name])}" for name in sorted(surface)]
    (folder / f"{part}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
