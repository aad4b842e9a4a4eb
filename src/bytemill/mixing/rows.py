"""Copying the examples of packed rows to their shard."""

from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bytemill.corpus.batch import Offsets
from bytemill.jobs.runner import Worker
from bytemill.mixing import parquet
from bytemill.mixing.copying import SourceTokens, Window, in_order
from bytemill.mixing.lists import LENGTH, ORIGIN, DocumentList, in_steps
from bytemill.mixing.pools import ROW
from bytemill.shards.manifest import ROWS_SUFFIX, Job
from bytemill.shards.receipts import Report
from bytemill.shards.writer import Run, ShardWriter

# The more tiny documents are copied at once, the more of them share a read.
_POOLS_AT_ONCE = 2


class _Rows(NamedTuple):
    examples: Offsets
    ends: Offsets  # how many of the examples lie up to the end of each row


class RowWriter:
    """Writes a range of rows as one shard. `examples` has a file for each pool."""

    def __init__(self, examples: DocumentList, sources: SourceTokens, job: Job) -> None:
        self._examples, self._sources, self._job = examples, sources, job
        self._first_examples = np.cumsum([0, *(pool.rows for pool in examples.files)])
        self._first_rows = np.cumsum([0, *(pool.counts["rows"] for pool in examples.files)])
        self._parquet = parquet.Encoder(job) if job.settings["parquet"] else None

    def __call__(self, rows: range, worker: Worker, writer: ShardWriter, _: Report) -> None:
        if writer.shards:  # A run was stopped just after it had written the shard.
            worker.advance(len(rows))
            return
        index, written = writer.beside(ROWS_SUFFIX), 0
        table = parquet.Writer(writer.beside(".parquet")) if self._parquet else None
        for run, ends, groups in in_order(self._copy, self._steps(rows), worker):
            writer.write(run)
            index.write((written + ends).astype("<u8").data)
            written += len(run.ends)
            for group in groups:
                assert table
                table.add(group)
            worker.advance(len(ends))
        if table:
            table.finish()

    def _steps(self, rows: range) -> Iterator[_Rows]:
        """Yields the rows a few at a time."""
        step = max(1, parquet.GROUP_TOKENS // self._job.settings["length"])
        step *= max(1, self._sources.window_size // parquet.GROUP_TOKENS)
        first = int(self._first_rows.searchsorted(rows.start, "right")) - 1
        pools = range(first, int(self._first_rows.searchsorted(rows.stop)))
        for some in in_steps(pools, _POOLS_AT_ONCE):
            low, high = self._find(some[0], rows.start), self._find(some[-1], rows.stop)
            if low == high:
                continue
            examples, is_bound = self._examples.read(low, high), np.ones(high - low + 1, bool)
            is_bound[1:-1] = examples[1:, ROW] != examples[:-1, ROW]
            is_bound[self._first_examples[some[1:]] - low] = True  # Each pool counts its rows from 0.
            bounds = np.flatnonzero(is_bound)
            for row in range(0, len(bounds) - 1, step):
                own = bounds[row : row + step + 1]
                yield _Rows(examples[own[0] : own[-1]], own[1:] - own[0])

    def _find(self, pool: int, row: int) -> int:
        """Returns the first of a pool's examples that lies in this row of the pack or after it."""
        low, high = self._first_examples[pool : pool + 2].tolist()
        if not self._first_rows[pool] < row < self._first_rows[pool + 1]:
            return int(low if row <= self._first_rows[pool] else high)
        row -= self._first_rows.item(pool)
        return bisect_left(range(high), row, low, key=lambda n: self._examples.read(n, n + 1).item(0, ROW))

    def _copy(self, rows: _Rows) -> tuple[Run, Offsets, list[parquet.RowGroup]]:
        ends = rows.examples[:, LENGTH].cumsum()
        run = self._sources.copy(Window(rows.examples, ends.item(-1), ends, rows.examples[:, ORIGIN]))
        return run, rows.ends, self._parquet.groups(run, rows.ends) if self._parquet else []
