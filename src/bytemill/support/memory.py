"""How much memory this process holds, and how much more it may take."""

import os
import sys
from contextlib import suppress
from pathlib import Path

from bytemill.support.cores import control_groups

# The files of a control group that limit memory, each with the line of memory.stat that counts against it.
# Past memory.high a process is not killed, but is slowed almost to a stop.
_LIMITS = {"memory.max": "anon", "memory.high": "anon", "memory.limit_in_bytes": "total_rss"}


def resident() -> int:
    if sys.platform == "win32":
        import ctypes

        # PROCESS_MEMORY_COUNTERS, in words of 8 bytes. The third is the working set.
        counters = (ctypes.c_uint64 * 9)(72)
        this_process = ctypes.c_void_p(-1)
        if not ctypes.windll.kernel32.K32GetProcessMemoryInfo(this_process, counters, 72):
            raise ctypes.WinError()
        return int(counters[2])
    if sys.platform == "darwin":
        import resource

        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss  # the peak, which is no less
    return 1024 * _numbers(Path("/proc/self/status")).get("VmRSS", 0)


def available(root: Path = Path("/")) -> int:
    """Return what the machine has free, or less if a control group says so. On macOS, all that it has."""
    if sys.platform == "win32":
        import ctypes

        # MEMORYSTATUSEX, in words of 8 bytes. The third is free memory, and the fifth what may be committed.
        status = (ctypes.c_uint64 * 8)(64)
        if not ctypes.windll.kernel32.GlobalMemoryStatusEx(status):
            raise ctypes.WinError()
        return int(min(status[2], status[4]))
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    free = 1024 * _numbers(root / "proc/meminfo").get("MemAvailable", physical // 1024)
    return max(0, min([free, *_room_in_groups(root)]))


def _room_in_groups(root: Path) -> list[int]:
    rooms = []
    for group in control_groups("memory", root):
        for limit, held in _LIMITS.items():
            with suppress(OSError, ValueError):  # there is no such limit, or it is "max"
                rooms.append(int((group / limit).read_text()) - _numbers(group / "memory.stat").get(held, 0))
    return rooms


def _numbers(path: Path) -> dict[str, int]:
    """Read the lines of a kernel's report that are a name and a number."""
    rows = (line.replace(":", " ").split() for line in path.read_text().splitlines()) if path.exists() else ()
    return {row[0]: int(row[1]) for row in rows if len(row) > 1 and row[1].isdecimal()}
