from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from bytemill._encoder import Pipeline
from bytemill.corpus import Batch
from bytemill.training.blocks import Block
from bytemill.training.merging import MergeRules

_Raw = tuple[NDArray[np.uint8], NDArray[np.uint8], NDArray[np.uint8]]

def combine(blocks: Sequence[Block], /) -> tuple[_Raw, list[int]]: ...

class Tallier:
    def __init__(self, pipeline: Pipeline, threads: int, most_bytes: int, /) -> None: ...
    def add(self, batch: Batch, first: int, /) -> int | None: ...
    def sort(self) -> None: ...
    def next_block(self, counter: int, /) -> _Raw: ...

class Merger:
    def __init__(self, rules: MergeRules, /) -> None: ...
    def add(
        self,
        symbols: NDArray[np.uint32],
        offsets: NDArray[np.int64],
        counts: NDArray[np.uint64],
        least_count: int,
        /,
    ) -> None: ...
    def run(self, count: int, /) -> bytearray: ...
