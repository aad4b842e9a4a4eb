"""How much memory training may use, and what each stage gets of it."""

import operator
import os
from dataclasses import dataclass
from pathlib import Path

from bytemill.errors import Error, option
from bytemill.support.sizes import byte_count

MB = 10**6
# Set aside for Python, NumPy, Arrow and the corpus reader. A process that already holds more than
# _USUAL_START when training begins has the excess set aside too.
_RESERVE = 140 * MB
_USUAL_START = 64 * MB
_LEAST_WORK = 40 * MB
_LEAST_PER_THREAD = 16 * MB


@dataclass(frozen=True)
class Budget:
    """`work` is what is left of `total` once Python and the readers have theirs.

    An eighth of it may hold the finished tally. The rest goes to one stage at a time: counting, then merging.
    """

    total: int
    work: int

    @staticmethod
    def of(memory: int | str | None) -> "Budget":
        """What the process already holds is rounded up to a step of 128 MB.

        It varies a little from run to run, and must not change how much is pruned to fit.
        """
        resident = _resident()
        reserve = _RESERVE + max(0, -((_USUAL_START - resident) // (128 * MB))) * 128 * MB
        if memory is None:
            total = (_available() * 3 // 4 + resident) // (64 * MB) * (64 * MB)
            return Budget(total, max(total - reserve, _LEAST_WORK))
        total = byte_count(option("memory"), memory) if isinstance(memory, str) else operator.index(memory)
        if total - reserve < _LEAST_WORK:
            raise Error(
                f"{option('memory')} of {total / MB:,.0f} MB is too small: "
                f"this process needs at least {(reserve + _LEAST_WORK) // MB:,} MB"
            )
        return Budget(total, total - reserve)

    @property
    def finished_tally(self) -> int:
        return self.work // 8

    @property
    def stage(self) -> int:
        return self.work - self.finished_tally

    def threads(self, wanted: int) -> int:
        return max(1, min(wanted, self.stage // _LEAST_PER_THREAD))


def _numbers(path: Path) -> dict[str, int]:
    """The lines of a kernel's report that are a name and a number."""
    rows = (line.replace(":", " ").split() for line in path.read_text().splitlines()) if path.exists() else ()
    return {row[0]: int(row[1]) for row in rows if len(row) > 1 and row[1].isdecimal()}


def _resident() -> int:
    return 1024 * _numbers(Path("/proc/self/status")).get("VmRSS", 0)


def _available(root: Path = Path("/")) -> int:
    """What the machine has free, or less if a control group that this process is in says so."""
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    rooms = [1024 * _numbers(root / "proc/meminfo").get("MemAvailable", physical // 1024)]
    groups = root / "proc/self/cgroup"
    for line in groups.read_text().splitlines() if groups.exists() else ():
        _, controllers, name = line.split(":", 2)
        if controllers not in ("", "memory"):
            continue
        limit_file, held = ("memory.limit_in_bytes", "total_rss") if controllers else ("memory.max", "anon")
        group = Path(name.lstrip("/"))
        for folder in (root / "sys/fs/cgroup" / controllers / part for part in (group, *group.parents)):
            if (folder / limit_file).exists() and (
                limit := (folder / limit_file).read_text().strip()
            ) != "max":
                rooms.append(int(limit) - _numbers(folder / "memory.stat").get(held, 0))
    return min(rooms)
