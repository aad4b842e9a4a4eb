"""How much memory training may use, and what each stage gets of it."""

import operator
import sys
from dataclasses import dataclass

from bytemill.corpus.driver import LARGEST_BATCH
from bytemill.errors import Error, option
from bytemill.support.memory import available, resident
from bytemill.support.sizes import byte_count

MB = 10**6
# Set aside for Python, NumPy, Arrow and the corpus reader. A process that already holds more than
# _USUAL_START when training begins has the excess set aside too.
_RESERVE = 140 * MB
_USUAL_START = 64 * MB
# Opening a tally has loaded Arrow by then. The reserve pays for that, whenever it happens.
_ARROW = 24 * MB
# What the reserve has for batches, and how many buffers of a batch's size a thread may hold.
_READING = 8 * MB
_BUFFERS = 3
_LEAST_WORK = 40 * MB
_LEAST_PER_THREAD = 16 * MB


@dataclass(frozen=True)
class Budget:
    """`work` is what is left of `total` once Python and the readers have theirs.

    An eighth of it may hold the finished tally. The rest goes to one stage at a time: counting, then merging.
    """

    total: int
    work: int
    # What `work` would be in a process that held nothing else, if the user gave the total. Only this decides
    # what is pruned, so that the same call gives the same vocabulary in any process on any machine.
    planned: int | None = None

    @staticmethod
    def of(memory: int | str | None) -> "Budget":
        """Read the option `memory`. By default the budget is three quarters of what is free."""
        held = resident()
        usual = _USUAL_START + _ARROW if "pyarrow" in sys.modules else _USUAL_START
        reserve = _RESERVE + max(0, held - usual)
        if memory is None:
            total = available() * 3 // 4 + held
            return Budget(total, max(total - reserve, _LEAST_WORK))
        total = byte_count(option("memory"), memory) if isinstance(memory, str) else operator.index(memory)
        if total - reserve < _LEAST_WORK:
            raise Error(
                f"{option('memory')} of {total / MB:,.0f} MB is too small: "
                f"this process needs at least {-(-(reserve + _LEAST_WORK) // MB):,} MB"
            )
        return Budget(total, total - reserve, total - _RESERVE)

    def total_for(self, stage: int) -> int:
        """Returns the total, in MB, that would leave so many bytes for a stage."""
        return (self.total + (stage - self.stage) * 8 // 7) // MB + 1

    @property
    def planned_stage(self) -> int | None:
        return None if self.planned is None else self.planned - self.planned // 8

    @property
    def finished_tally(self) -> int:
        return self.work // 8

    @property
    def stage(self) -> int:
        return self.work - self.finished_tally

    def threads(self, wanted: int, kinds: int = 1) -> int:
        """Returns how many have room to count, if each counts so many kinds of pieces."""
        return max(1, min(wanted, self.stage // kinds // _LEAST_PER_THREAD))

    def batch_size(self, threads: int) -> int | None:
        """Returns the size of batch that so many threads can afford, or None if any will do."""
        size = (_READING + self.stage // 8) // (_BUFFERS * threads)
        return None if size >= LARGEST_BATCH else size

    def tables(self, threads: int) -> int:
        """Returns what the threads' batches leave of the stage for counting."""
        return self.stage - max(
            0, _BUFFERS * threads * (self.batch_size(threads) or LARGEST_BATCH) - _READING
        )
