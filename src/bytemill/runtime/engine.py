"""The kernels, loaded with a tokenizer's tables."""

import operator
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from bytemill import _kernels
from bytemill.compiler import tables
from bytemill.errors import Error

if TYPE_CHECKING:
    from bytemill.corpus import Batch

CACHE_BYTES = 64 << 20
MOST_THREADS = 1024
# (where it ends, whether all special tokens may match in it, or else the sorted ids of those that may)
Stretch = tuple[int, bool, Sequence[int]]
EVERYWHERE = 2**63

instruction_set = _kernels.instruction_set


def thread_count(threads: int | None) -> int:
    """The number asked for, or by default that of the processors that this process may use."""
    if threads is None:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if operator.index(threads) < 1:
        raise Error(f"threads must be at least 1, not {threads}")
    return min(operator.index(threads), MOST_THREADS)


class Splitter:
    """From documents to pieces. It is also the `Cuts` that a corpus is read with."""

    def __init__(self, pipeline: tables.Pipeline) -> None:
        instruction_set()  # A wrong BYTEMILL_SIMD is an error here, and not in the middle of a text.
        self.pipeline = _kernels.Pipeline(pipeline)
        self.reach = self.pipeline.reach

    def next_cut(self, data: NDArray[np.uint8], start: int) -> int | None:
        return self.pipeline.next_cut(data, start)

    def last_cut(self, data: NDArray[np.uint8]) -> int | None:
        return self.pipeline.last_cut(data)


class Engine(Splitter):
    """From documents to ids."""

    def __init__(self, compiled: tables.Tables, cache_bytes: int = CACHE_BYTES) -> None:
        super().__init__(compiled.pipeline)
        self.encoder = _kernels.Encoder(self.pipeline, compiled.model, cache_bytes)

    def encode_spans(
        self,
        batch: "Batch | list[str | bytes]",
        *,
        threads: int | None = None,
        allow_special: bool | Sequence[Stretch] = False,
        before: Sequence[int] = (),
        after: Sequence[int] = (),
        dtype: type[np.uint16 | np.uint32] = np.uint32,
        out: NDArray[np.uint8] | None = None,
    ) -> tuple[NDArray[Any], NDArray[np.int64]]:
        """The ids, which lie in `out` if they fit, and where each document's start and the last one's end."""
        if isinstance(allow_special, bool):
            allow_special = [(EVERYWHERE, True, ())] * allow_special
        width = np.dtype(dtype).itemsize
        output = _kernels.Output(width) if out is None else _kernels.Output(width, out)
        options = _kernels.Options(allow_special, before, after, None)
        self.encoder.encode(batch, options, thread_count(threads), output)
        return gathered(output, dtype, out)


def gathered(
    output: _kernels.Output,
    dtype: type[np.uint16 | np.uint32] = np.uint32,
    out: NDArray[np.uint8] | None = None,
) -> tuple[NDArray[Any], NDArray[np.int64]]:
    data = output.take_ids()
    ids = np.frombuffer(data if data is not None else b"" if out is None else out, dtype, len(output))
    return ids, np.frombuffer(output.offsets(), np.int64)
