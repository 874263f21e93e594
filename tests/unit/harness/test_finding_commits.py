"""What the benchmark says when git cannot give it a commit."""

import subprocess

import click
import pytest

from harness.commits import find_commit


@pytest.fixture
def git(tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "no-config"))
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path.parent))
    author = ["-c", "user.name=test", "-c", "user.email=test@example.com"]

    def run(*arguments):
        command = ["git", *author, *arguments]
        return subprocess.check_output(command, cwd=tmp_path, text=True).strip()

    return run


def test_a_shallow_clone_is_told_to_fetch_and_then_has_the_commit(git, tmp_path):
    git("init", "-q", "full")
    for message in ("Released", "Later"):
        git("-C", "full", "commit", "--allow-empty", "-m", message)
    released = git("-C", "full", "rev-parse", "HEAD~")
    git("clone", "-q", "--depth=1", (tmp_path / "full").as_uri(), "shallow")
    with pytest.raises(click.ClickException, match=f"lacks commit '{released}'.*fetch --unshallow"):
        find_commit(released, tmp_path / "shallow")
    git("-C", "shallow", "fetch", "-q", "--unshallow")
    assert find_commit(released[:7], tmp_path / "shallow") == released
    with pytest.raises(click.ClickException, match="Check its spelling"):
        find_commit("--no-such-commit", tmp_path / "shallow")


def test_a_copy_without_history_is_told_to_clone(git, tmp_path):
    with pytest.raises(click.ClickException, match="Use a full clone"):
        find_commit("308d964", tmp_path)


def test_a_machine_without_git_is_told_so(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(click.ClickException, match="Install git"):
        find_commit("308d964", tmp_path)
