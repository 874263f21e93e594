"""What the docs point at exists, the reference is complete, and every example has a test."""

import inspect
import re
from functools import cache

import click
import pytest
from support import manual
from support.manual import DOCS, MANUAL, ROOT, TUTORIAL

import reconciler
import reconciler.testing
from reconciler.cli.main import main

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(DOCS.glob("**/*.md"))]
OTHER_PROGRAMS = {".", "cd", "docker", "helm", "kubectl", "mkdir", "pip", "pytest", "python3"}


def name_of(page):
    return str(page.relative_to(ROOT))


@cache
def anchors(page):
    titles = re.findall(r"^#+ (.*)", manual.prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def links(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", manual.prose(page)):
        yield (page.parent / path).resolve() if path else page, anchor


def flags_of(command):
    options = [one for one in command.params if isinstance(one, click.Option)]
    return {flag for option in options for flag in (*option.opts, *option.secondary_opts)}


def test_links_lead_somewhere():
    broken = [
        f"{name_of(page)}: {target.name}#{anchor}"
        for page in PAGES
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert not broken


def test_the_index_lists_every_page_and_the_readme_leads_to_it():
    readme, index = ROOT / "README.md", DOCS / "README.md"
    listed = {target for target, _ in links(index)}
    assert not {page.resolve() for page in PAGES if page not in (readme, index)} - listed
    assert index.resolve() in {target for target, _ in links(readme)}


def test_the_tests_that_the_reference_names_exist():
    paths = list(ROOT.glob("tests/**/test_*.py"))
    known = {path.name for path in paths}
    for path in paths:
        known.update(re.findall(r"def (test_\w+)\(", path.read_text()))
    text = "".join(page.read_text() for page in DOCS.glob("reference/*.md"))
    named = set(re.findall(r"`(test_[\w.]+)`", text))
    assert named
    assert not named - known


def test_every_command_and_option_is_documented():
    text = (DOCS / "reference/cli.md").read_text()
    for name, command in main.commands.items():
        assert f"## `reconciler {name}" in text
        assert not {flag for flag in flags_of(command) if not re.search(f"`{flag}[` ]", text)}


@pytest.mark.parametrize(
    ("module", "page"), [(reconciler, "api.md"), (reconciler.testing, "testing.md")]
)
def test_every_public_name_member_and_argument_is_documented(module, page):
    text = (DOCS / "reference" / page).read_text()
    if module is reconciler.testing:  # A fake context inherits what the other page describes.
        text += (DOCS / "reference/api.md").read_text()
    documented = set(re.findall(r"\w+", " ".join(re.findall(r"`[^`\n]+`", text))))
    public = set(module.__all__)
    for name in module.__all__:
        value = getattr(module, name)
        members = vars(value) if inspect.isclass(value) else {name: value}
        for member_name, member in members.items():
            if not member_name.startswith("_"):
                public.add(member_name)
                if inspect.isfunction(member):
                    public.update(inspect.signature(member).parameters)
    assert sorted(public - documented - {"self"}) == []


def test_every_python_block_is_a_file_that_a_test_runs():
    tests = "".join(path.read_text() for path in ROOT.glob("tests/*/docs/test_*.py"))
    run = set(re.findall(r'(?:examples\.load|start)\("([\w.]+)"', tests))
    run |= manual.files(TUTORIAL).keys()  # Its own tests fail if it gains a file.
    for has_fixtures in (False, True):
        for name, _ in manual.shown_tests(with_fixtures=has_fixtures):
            run |= {name, name.removeprefix("test_")}
    untested = [
        f"{name_of(page)}: {block.splitlines()[0]}"
        for page in MANUAL
        for language, block in manual.blocks(page)
        if language in ("python", "py", "") and manual.file_name(block) not in run
    ]
    assert not untested, "Begin each with `# name.py`, and load that in a test of tests/*/docs."


def test_no_two_pages_show_files_of_one_name():
    names = [name for page in MANUAL for name in manual.files(page)]
    assert sorted(names) == sorted(set(names))


def test_shell_examples_call_commands_that_exist_with_their_own_options():
    for page in (ROOT / "README.md", *MANUAL):
        for program, *words in manual.commands(page):
            if program != "reconciler":
                assert program in OTHER_PROGRAMS or (ROOT / program).is_file(), name_of(page)
                continue
            command = main.commands[words[0]]
            # Only parsed, since checking the values would need the files that they name.
            context = click.Context(command, click.Context(main, **main.context_settings))
            given, extra, _ = command.make_parser(context).parse_args(words[1:])
            required = [one.name for one in command.params if one.required]
            assert all(isinstance(given[it], str | tuple) for it in required), (page, words)
            assert not extra, (name_of(page), words)


def test_the_options_that_the_prose_names_exist():
    known = {"--help", "--version"}.union(*map(flags_of, main.commands.values()))
    known |= {"--bump-revision", "--mark-compacted"}  # Those of etcdutl.
    for page in MANUAL:
        assert not set(re.findall(r"`(--\w[\w-]*)", manual.prose(page))) - known, name_of(page)
