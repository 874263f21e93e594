"""How many cores this process may use."""

import os

import pytest
from support.command import write_files

from reconciler.process.cpus import usable_cores


def v1(folder, quota):
    return {f"{folder}/cpu.cfs_quota_us": f"{quota}\n", f"{folder}/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("groups", "files", "cores"),
    [
        ("", {}, 8),
        ("0::/", {"cpu.max": "max 100000\n"}, 8),
        ("0::/", {"cpu.max": "250000 100000\n"}, 3),
        ("0::/", {"cpu.max": "10000 100000\n"}, 1),
        ("0::/", {"cpu.max": "6400000 100000\n"}, 8),
        ("0::/pod/box", {"pod/cpu.max": "200000 100000", "pod/box/cpu.max": "400000 100000"}, 2),
        ("4:cpu,cpuacct:/", v1("cpu,cpuacct", -1), 8),
        ("5:cpuset:/\n4:cpu,cpuacct:/docker/box\n0::/", v1("cpu,cpuacct", 300000), 3),
        ("4:cpuacct,cpu:/box", v1("cpu/box", 200000), 2),
    ],
)
def test_auto_follows_the_affinity_and_the_cgroup(tmp_path, monkeypatch, groups, files, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(8)), raising=False)
    write_files(tmp_path, {"proc/self/cgroup": groups})
    write_files(tmp_path / "sys/fs/cgroup", files)
    assert usable_cores(tmp_path) == cores
