import pytest
from click.testing import CliRunner

from reconciler.cli.main import main


def new(folder, *flags):
    return CliRunner().invoke(main, ["new", str(folder), *flags])


@pytest.mark.parametrize(
    ("name", "flags", "message"),
    [
        ("My Shop", [], "cannot name a project"),
        ("2shop", [], "cannot name a project"),
        ("queue", [], "Try queue-operator"),
        ("reconciler", [], "has a use for"),
        ("class", [], "has a use for"),
        ("shop", ["--group=shop"], "--group takes a name like"),
        ("shop", ["--group=shop.k8s.io"], "is Kubernetes's. Use another"),
        ("shop", ["--kind=shop"], "--kind takes a name like"),
        ("shop", ["--kind=Context"], "another --kind"),
        ("shop", ["--kind=A\0"], "--kind takes a name like"),
    ],
)
def test_a_bad_name_is_refused_before_anything_is_written(tmp_path, name, flags, message):
    result = new(tmp_path / name, *flags)
    assert result.exit_code == 1
    assert message in result.stderr
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("present", ["README.md", "tests"])
def test_it_overwrites_nothing_and_leaves_no_half(tmp_path, present):
    (tmp_path / "shop").mkdir()
    (tmp_path / "shop" / present).write_text("mine")
    assert "Choose another folder" in new(tmp_path / "shop").stderr
    assert [one.read_text() for one in (tmp_path / "shop").iterdir()] == ["mine"]
