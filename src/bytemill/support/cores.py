"""How many cores this process can keep busy."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path


def usable_cores() -> int:
    """Count the cores that it may run on, or fewer if a container's quota or Slurm grants fewer."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(allowed, cpu_quota() or allowed, slurm_grant() or allowed)


@cache
def slurm_grant() -> int:
    """Slurm binds a task to its cores only where it has been set up to. This returns 0 outside Slurm."""
    granted = os.environ.get("SLURM_CPUS_PER_TASK", "")
    return int(granted) if granted.isdecimal() else 0


@cache
def cpu_quota(root: str = "/") -> int | None:
    """Find the tightest quota of this process's control groups, in cores and rounded up."""
    quotas = []
    for group in control_groups("cpu", Path(root)):
        # The microseconds allowed, and then the period. No limit is "max" in version 2, and -1 in version 1.
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with suppress(OSError, ValueError):
                allowed, period = map(int, " ".join((group / name).read_text() for name in names).split())
                if allowed > 0:
                    quotas.append(math.ceil(allowed / period))
    return min(quotas, default=None)


def control_groups(controller: str, root: Path) -> Iterator[Path]:
    """Yield its own groups and all above them. A container often sees its own group as the topmost."""
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                group = Path(name.lstrip("/"))
                yield from (root / "sys/fs/cgroup" / controllers / each for each in (group, *group.parents))
