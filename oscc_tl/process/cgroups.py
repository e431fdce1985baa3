"""The limits that Linux sets on this process's container or cluster job."""

import math
from functools import cache
from pathlib import Path

CGROUP = Path("/sys/fs/cgroup")
MEMBERSHIP = Path("/proc/self/cgroup")


def own_groups(controller: str) -> list[Path]:
    """The folders of its group and those above, whose limits all apply. Version 2's is ""."""
    lines = MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else []
    fields = (line.split(":", 2) for line in lines)
    own = {name: path for _, names, path in fields for name in names.split(",")}
    group = Path(own.get(controller, "/").lstrip("/"))
    return [CGROUP / controller / level for level in (group, *group.parents)]


@cache
def cpu_quota() -> float:
    """In cores, as docker's --cpus gives it. Infinite where there is none."""
    stated = [[group / "cpu.max"] for group in own_groups("")]
    stated += [[g / "cpu.cfs_quota_us", g / "cpu.cfs_period_us"] for g in own_groups("cpu")]
    cores = math.inf
    for files in (files for files in stated if files[0].exists()):
        quota, period = " ".join(file.read_text() for file in files).split()
        if quota not in ("max", "-1"):
            cores = min(cores, int(quota) / int(period))
    return cores
