"""The clock, the digest by which results are compared, and text as Python strings."""

import re
import signal
import subprocess
import sys
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

SEPARATOR = "<|endoftext|>"
READY = "ready to be timed"


@dataclass
class Measurement:
    seconds: float
    digest: str | None = None  # None where there is no other library's result to equal
    size: int | None = None  # bytes of text
    memory: int | None = None  # the process's peak, in bytes
    p99: float | None = None
    row: str = ""
    figures: dict[str, str] = field(default_factory=dict)  # further columns, by their titles
    tokens: int | None = None  # of held-out text, for a vocabulary that no other library's can equal


class Clock:
    def __init__(self, round: int = 0) -> None:
        self.round = round
        self.limit: float | None = None

    def await_turn(self) -> float:
        """Say that the set-up is over, and wait until this process has the machine. Returns its limit."""
        if self.limit is None:
            print(READY, flush=True)
            self.limit = float(input())
        return self.limit

    @contextmanager
    def running(self) -> Iterator[None]:
        """Time a block. Past a limit other than 0, the alarm ends the process, even in native code."""
        signal.setitimer(signal.ITIMER_REAL, self.await_turn())
        start = time.perf_counter()
        yield
        self.seconds = time.perf_counter() - start
        signal.setitimer(signal.ITIMER_REAL, 0)
        self.memory = process_memory("VmHWM")

    def read(self, digest: str | None = None, size: int | None = None) -> Measurement:
        return Measurement(self.seconds, digest, size, self.memory)


def process_memory(field: str) -> int:
    """In bytes. "VmRSS" is what this process holds, and "VmHWM" the most that it has held."""
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def command(*arguments: str) -> Measurement:
    """Run `bytemill` in a process of its own, and return its time and peak memory."""
    # What the system tells a parent of its child's peak includes the parent's own.
    script = (
        "import atexit, bytemill.cli; "
        "atexit.register(lambda: print(open('/proc/self/status').read())); bytemill.cli.main()"
    )
    start = time.perf_counter()
    run = subprocess.run([sys.executable, "-c", script, *arguments], stdout=subprocess.PIPE, text=True)
    seconds = time.perf_counter() - start
    if run.returncode:
        sys.exit(run.returncode)
    return Measurement(seconds, memory=1024 * int(re.findall(r"VmHWM:\s*(\d+)", run.stdout)[0]))


def checksum(*buffers: Any) -> str:
    return "".join(f"{zlib.crc32(buffer):08x}" for buffer in buffers)


def ragged_digest(ids: Any, lengths: Any) -> str:
    return checksum(np.ascontiguousarray(ids, np.uint32), np.ascontiguousarray(lengths, np.int64))


def lists_digest(lists: list[list[int]]) -> str:
    return ragged_digest(np.fromiter(chain.from_iterable(lists), np.uint32), [len(ids) for ids in lists])


def documents(corpus: str | Path) -> Iterator[str]:
    """Stream a corpus, so that it adds little to the peak memory of a library that takes strings."""
    with open(corpus, encoding="utf-8-sig", newline="") as file:
        rest = ""
        while block := file.read(max(1 << 20, len(rest))):
            *whole, rest = (rest + block).split(SEPARATOR)
            yield from filter(None, whole)
        if rest:
            yield rest


def leading(texts: Iterable[str], characters: int) -> Iterator[str]:
    """The first texts, the last of them cut so that there are no more than `characters`."""
    for text in texts:
        yield text[:characters]
        if (characters := characters - len(text)) <= 0:
            return
