"""Where the shards of a mix end, and the work units that write them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np

from bytemill.errors import Error, option
from bytemill.jobs.runner import Worker
from bytemill.mixing.copying import SourceTokens, Window, in_order
from bytemill.mixing.lists import LENGTH, DocumentList, in_steps
from bytemill.mixing.stream import Stream
from bytemill.shards import reader_needs
from bytemill.shards.folder import ShardUnit
from bytemill.shards.formats import FORMATS, MOST_TOKENS
from bytemill.shards.manifest import REPORT_SUFFIX, Job
from bytemill.shards.receipts import Report
from bytemill.shards.writer import MOST_SHARDS, ShardWriter

# Small shards share a unit up to this many tokens, since a unit must make every stretch that it touches.
_UNIT_TOKENS = 1 << 22


def check_count(job: Job, tokens: int, count: int | None) -> None:
    """Raises an error unless a split can have `count` shards, or else shards of the job's size."""
    if count and count > tokens:
        raise Error(f"{tokens:,} tokens cannot fill {count:,} shards")
    if (count or -(-tokens // job.shard_size)) > MOST_SHARDS:
        raise Error(f"a split has at most {MOST_SHARDS:,} shards; make them larger")
    if count and tokens > count * MOST_TOKENS:
        raise Error(f"a shard holds up to {MOST_TOKENS:,} tokens, so {tokens:,} need more than {count:,}")


def shard_sizes(job: Job, stream: Stream, count: int | None) -> list[int]:
    """Returns the tokens in each shard of a split: `count` equal shards, or else full ones and the rest."""
    total = stream.tokens
    check_count(job, total, count)
    if count:
        sizes = [(total + count - 1 - number) // count for number in range(count)]
    else:
        full, rest = divmod(total, job.shard_size)
        sizes = [job.shard_size] * full + ([rest] if rest else [])
        if full and 0 < rest < reader_needs.least_tokens(job):
            both = job.shard_size + rest
            sizes[-2:] = [both - both // 2, both // 2]
    if not FORMATS[job.format].has_documents:
        return sizes

    # This format's reader would take a document that ran on to the next shard for two.
    documents = _Documents(stream)
    ends = documents.nearest_ends(sizes) if count else documents.full_ends(job.shard_size)
    sizes = [end - start for start, end in pairwise([0, *ends])]
    if not all(sizes):
        raise Error(
            f"the documents are too long to fill {len(sizes):,} shards, since the {job.format} format keeps "
            f"each in one; ask for fewer {option('shards')}"
        )
    if len(sizes) > MOST_SHARDS or max(sizes) > MOST_TOKENS:
        raise Error(
            f"whole documents make more than {MOST_SHARDS:,} shards, or one of over {MOST_TOKENS:,} tokens; "
            f"change {option('shard_size')}, or use {option('format', 'bin')}"
        )
    return sizes


class _Documents:
    """Finds the ends of documents in a stream, from its start onwards."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._bounds = np.zeros(1, np.int64)  # of the documents that were made last

    def nearest_ends(self, sizes: Sequence[int]) -> list[int]:
        """Returns the ends of shards that are as near to these sizes as whole documents allow."""
        ends: list[int] = []
        for token in accumulate(sizes[:-1]):
            start, end = self._around(token)
            ends.append(start if token - start <= end - token and start > max(ends[-1:], default=0) else end)
        return [*ends, self._stream.tokens]

    def full_ends(self, size: int) -> list[int]:
        """Returns the ends of shards of at most `size` tokens. A longer document has a shard to itself."""
        ends = [0]
        while ends[-1] + size < self._stream.tokens:
            start, end = self._around(ends[-1] + size)
            ends.append(start if start > ends[-1] else end)
        return ends[1:] if ends[-1] == self._stream.tokens else [*ends[1:], self._stream.tokens]

    def _around(self, token: int) -> tuple[int, int]:
        """Returns where the document that holds a token starts and ends."""
        if token >= self._bounds[-1]:
            for stretches in self._stream.batches(token, token):
                start, rows = self._stream.rows(stretches)
                self._bounds = np.append(start, rows[:, LENGTH]).cumsum()
                if token < self._bounds[-1]:
                    break
        found = int(self._bounds.searchsorted(token, "right"))
        return self._bounds.item(found - 1), self._bounds.item(found)


def units_of(split: str, sizes: Sequence[int]) -> list[ShardUnit[range]]:
    """Returns the units that write a split's shards. The work of each is its range of the split's tokens."""
    starts = list(accumulate(sizes, initial=0))
    step = max(1, min(len(sizes) // 32, _UNIT_TOKENS // max(sizes)))
    units = []
    for index, own in enumerate(in_steps(range(len(sizes)), step)):
        tokens, name = range(starts[own.start], starts[own.stop]), f"{split}-{own.start:05}"
        own_sizes = sizes[own.start : own.stop]
        units.append(ShardUnit(index, len(tokens), name, tokens, f"{split}-", own, own_sizes))
    return units


@dataclass(frozen=True)
class SplitWriter:
    """Copies a range of a split's tokens to its shards."""

    stream: Stream
    sources: SourceTokens
    report: DocumentList | None  # What is attached to it goes beside the first shard.

    def __call__(self, tokens: range, worker: Worker, writer: ShardWriter, _: Report) -> None:
        written = sum(shard.tokens for shard in writer.shards)
        worker.advance(written)
        if written == len(tokens):  # A run was stopped between the unit's last shard and its receipt.
            return
        if self.report and not tokens.start + written:
            lines, file = self.report.attached(np.uint8), writer.beside(REPORT_SUFFIX)
            for block in in_steps(range(lines.size), 1 << 22):
                file.write(lines.read(block.start, block.stop).data)
        windows = self._windows(tokens.start + written, tokens.stop, worker)
        for run in in_order(self.sources.copy, windows, worker):
            writer.write(run)
            worker.advance(len(run.ids))

    def _windows(self, start: int, stop: int, worker: Worker) -> Iterator[Window]:
        for first, rows in in_order(self.stream.rows, self.stream.batches(start, stop), worker):
            # An empty document between two shards belongs to the first.
            yield from self.sources.windows(rows, start - first if start else -1, stop - first)
