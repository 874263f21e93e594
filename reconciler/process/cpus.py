"""How many cores this process may really use."""

import math
import os
from collections.abc import Iterator
from itertools import product
from pathlib import Path


def usable_cores(root: Path = Path("/")) -> int:
    """The CPU affinity, or the tightest cgroup quota rounded up if that is less."""
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    return max(1, min([cores, *map(math.ceil, _quotas(root))]))


def _quotas(root: Path) -> Iterator[float]:
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        # The kernel may say "cpuacct,cpu" of a folder "cpu,cpuacct", to which "cpu" is a link.
        mounts = {controllers, "cpu"} if controllers else {""}
        # A container sees its own group as the top one, whatever path this file gives.
        for mount, level in product(mounts, (Path(group), *Path(group).parents)):
            folder = root / "sys/fs/cgroup" / mount / level.relative_to("/")
            v1 = f"{_read(folder / 'cpu.cfs_quota_us')} {_read(folder / 'cpu.cfs_period_us')}"
            match (_read(folder / "cpu.max") or v1).split():
                case [quota, period] if quota.isdecimal():
                    yield int(quota) / int(period)


def _read(file: Path) -> str:
    try:
        return file.read_text()
    except OSError:
        return ""
