"""How many cores this process may really use."""

import math
import os
from pathlib import Path

_CGROUPS = Path("/sys/fs/cgroup")


def usable_cores(cgroups: Path = _CGROUPS) -> int:
    """Return how many CPU cores this process may use.

    It allows for a container's cgroup quota, which `os.cpu_count` ignores.
    """
    has_affinity = hasattr(os, "sched_getaffinity")
    cores = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):  # v2, v1
        if (cgroups / names[0]).is_file():
            quota, period = " ".join((cgroups / name).read_text() for name in names).split()
            if quota.isdigit():  # no limit is "max", or -1
                return min(cores, math.ceil(int(quota) / int(period)))
    return cores
