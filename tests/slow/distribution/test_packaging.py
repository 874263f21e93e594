import shutil
import subprocess
import sys
import zipfile

from support.paths import ROOT


def test_help_imports_neither_kubernetes_nor_aiohttp():
    command = [sys.executable, "-X", "importtime", "-m", "reconciler", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "demo" in done.stdout and "click" in imported
    assert not imported & {"kubernetes", "aiohttp"}


def test_the_wheel_holds_every_package_and_nothing_else(tmp_path):
    for folder in ("reconciler", "workers", "harness"):
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=lambda *_: ["__pycache__"])
    for file in ("setup.cfg", "pyproject.toml", "README.md"):
        shutil.copy(ROOT / file, tmp_path)
    expected = {"reconciler/py.typed"}
    for folder, prefix in (("reconciler", ""), ("workers", "reconciler/")):
        modules = [it for end in ("py", "template") for it in (tmp_path / folder).rglob(f"*.{end}")]
        expected |= {f"{prefix}{module.relative_to(tmp_path)}" for module in modules}
    command = [sys.executable, "-P", "-m", "build", "--wheel", "--no-isolation"]
    subprocess.run(command, cwd=tmp_path, check=True)
    [wheel] = tmp_path.glob("dist/*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == expected
