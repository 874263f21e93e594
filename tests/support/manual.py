"""The manual's pages, and the files and commands that they show.

A block whose first line is `# name.py` is a file, and `# name.py, continued` adds to that file.
No two pages show a file of one name. A `test_name.py` is run as it stands, and tests `name.py`.
"""

import ast
import importlib.util
import re
import shlex
import sys
from functools import cache

from support.objects import core_object
from support.paths import ROOT

DOCS = ROOT / "docs"
TUTORIAL = DOCS / "tutorial.md"
GUIDES = sorted(DOCS.glob("guides/*.md"))
REFERENCE = sorted(DOCS.glob("reference/*.md"))
MANUAL = [TUTORIAL, *GUIDES, *REFERENCE]

_BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
_FILE_NAME = re.compile(r"# ([\w./]+)(, continued)?\n")


@cache
def blocks(page):
    """The language and the text of each block of code."""
    return _BLOCK.findall(page.read_text())


def prose(page):
    return _BLOCK.sub("", page.read_text())


def file_name(block):
    named = _FILE_NAME.match(block)
    return named and named[1]


def files(page):
    """The text of each file that the page shows, by name."""
    found = {}
    for _, block in blocks(page):
        if named := _FILE_NAME.match(block):
            name, is_continued = named[1], bool(named[2])
            assert is_continued == (name in found), f"{page.name} must begin {name} exactly once."
            found[name] = found.get(name, "") + block
    return found


def commands(page):
    """The words of each shell command that the page shows, without its variables and output."""
    for language, block in blocks(page):
        if language == "console":
            lines = re.findall(r"^\$ (.*)", block, re.MULTILINE)
        else:
            lines = block.splitlines() if language == "sh" else []
        for line in lines:
            for command in re.split(r" (?:\||&&|--) ", line.partition(" #")[0]):
                if words := shlex.split(re.sub(r"^\w+=\S+ | > .*", "", command)):
                    yield words


def shown_tests(*, with_fixtures):
    """The file and the name of each test that a page shows that has fixtures, or that has none."""
    return [
        (name, node.name)
        for page in GUIDES + REFERENCE
        for name, text in files(page).items()
        if name.startswith("test_")
        for node in ast.parse(text).body
        if isinstance(node, ast.FunctionDef) and node.name.startswith("test_")
        if bool(node.args.args) == with_fixtures
    ]


class Examples:
    """Saves the guides' files in the test's working directory, as a reader would."""

    def __init__(self, folder, monkeypatch):
        self._folder = folder
        self._monkeypatch = monkeypatch
        monkeypatch.chdir(folder)

    def load(self, name):
        """Import the files of the page that shows `name`, up to that one, and return it."""
        (shown,) = [shown for shown in map(files, GUIDES + REFERENCE) if name in shown]
        for one, text in shown.items():
            module = self._import(self._folder / one, text)
            if one == name:
                break
        return module

    def _import(self, path, text):
        path.write_text(text)
        spec = importlib.util.spec_from_file_location(path.stem, path)
        module = importlib.util.module_from_spec(spec)
        self._monkeypatch.setitem(sys.modules, path.stem, module)
        spec.loader.exec_module(module)
        return module


def service(name, port=80, **metadata):
    spec = {"type": "ClusterIP", "ports": [{"port": port}]}
    return core_object("Service", name, metadata, spec=spec)
