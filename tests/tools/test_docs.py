"""What the docs point at exists."""

import re
from pathlib import Path

import click
import pytest

from reconciler.cli.main import main

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    assert not [page for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()]


def test_each_guarantee_names_tests_that_exist():
    source = "".join(path.read_text() for path in ROOT.glob("tests/*/test_*.py"))
    named = re.findall(r"`(test_\w+)`", (ROOT / "docs/guarantees.md").read_text())
    assert named
    assert not [name for name in named if f"def {name}(" not in source]


def test_every_command_and_option_is_documented():
    text = (ROOT / "docs/cli.md").read_text()
    for name, command in main.commands.items():
        options = [one for one in command.params if isinstance(one, click.Option)]
        assert name in text
        assert not [one.opts for one in options if not any(flag in text for flag in one.opts)]
