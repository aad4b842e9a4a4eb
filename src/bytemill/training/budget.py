"""How much memory training may use, and what each stage gets of it."""

import operator
from dataclasses import dataclass

from bytemill.corpus import members
from bytemill.errors import Error, option
from bytemill.support.memory import available, resident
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
        held = resident()
        reserve = _RESERVE + max(0, -((_USUAL_START - held) // (128 * MB))) * 128 * MB
        if memory is None:
            total = (available() * 3 // 4 + held) // (64 * MB) * (64 * MB)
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

    def decompressors(self, threads: int) -> int:
        """How many may share a compressed file while `threads` count. The reserve pays for just one."""
        return max(1, min(threads // 2, members.MOST_THREADS, self.stage // 4 // members.BYTES_PER_THREAD))

    def tables(self, threads: int) -> int:
        """What those leave of the stage for counting."""
        count = self.decompressors(threads)
        return self.stage - (count * members.BYTES_PER_THREAD if count > 1 else 0)

    def threads(self, wanted: int) -> int:
        return max(1, min(wanted, self.tables(wanted) // _LEAST_PER_THREAD))
