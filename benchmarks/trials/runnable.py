"""Watches a process until standard input ends: `python runnable.py PID`.

It prints the seconds for which at most one thread of that process and its children could run.
"""

import os
import select
import sys
import time
from contextlib import suppress

INTERVAL = 0.003


def runnable(process: str) -> int:
    count = 0
    with suppress(OSError):  # It has ended.
        for thread in os.listdir(f"/proc/{process}/task"):
            with suppress(OSError), open(f"/proc/{process}/task/{thread}/stat", "rb", 0) as state:
                count += state.read().rpartition(b") ")[2].startswith(b"R")
    return count


def children(process: str) -> list[str]:
    found = []
    for thread in os.listdir(f"/proc/{process}/task"):
        with suppress(OSError), open(f"/proc/{process}/task/{thread}/children") as listed:
            found += listed.read().split()
    return [child for child in found if child != str(os.getpid())]


if __name__ == "__main__":
    serial, watched, before = 0.0, sys.argv[1], time.perf_counter()
    print(flush=True)
    while not select.select([sys.stdin], [], [], INTERVAL)[0]:
        now, count = time.perf_counter(), runnable(watched)
        if count < 2 and count + sum(map(runnable, children(watched))) < 2:
            serial += now - before
        before = now
    print(serial)
