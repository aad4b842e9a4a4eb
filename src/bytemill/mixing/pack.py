"""Encoded documents, shuffled and packed into rows of one length.

A packed folder is a folder of shards whose documents lie row by row, with one more file beside each shard
that says where each row ends. No padding is stored: the loader adds it.
"""

import operator
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from bytemill.corpus.batch import Offsets
from bytemill.errors import Error, option
from bytemill.mixing.best_fit import best_fit, pieces
from bytemill.mixing.output import Output
from bytemill.mixing.sampler import Source, as_input, gathered, tokens_at_once, write_lists
from bytemill.shards import kept_tokenizer, origins
from bytemill.shards.checking import check_shards
from bytemill.shards.formats import find_format
from bytemill.shards.manifest import IGNORED, ROWS_SUFFIX, VERSION, Job, Manifest, Packing
from bytemill.shards.reader import open_shards
from bytemill.shards.receipts import Receipt, Receipts
from bytemill.shards.writer import ShardWriter
from bytemill.storage import places
from bytemill.storage.places import Location, locate, remote_errors
from bytemill.support.permutation import permute
from bytemill.support.progress import Progress, silent

LONGEST_ROW = 1 << 24
# Documents are fitted a pool at a time, which bounds memory. A pool is full at either of these.
_POOL_EXAMPLES = 1 << 17
_POOL_ROWS = 1 << 15
_SHARD_TOKENS = 1 << 28
_SHARD_ROWS = 1 << 20
_AT_ONCE = 1 << 20  # tokens that are drawn, or copied, in one go


@remote_errors()
def pack_shards(
    source: Location,
    output: Location,
    *,
    length: int,
    seed: int = 0,
    too_long: Literal["cut", "drop"] = "cut",
    parquet: bool = False,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Manifest:
    """Pack a folder of shards into rows of `length` tokens, for `open_rows`.

    The arguments are the options of `bytemill pack`. The manifest's `packing` has the counts.
    """
    length, seed = operator.index(length), operator.index(seed)
    if not 2 <= length <= LONGEST_ROW:
        raise Error(f"{option('length')} must be from 2 to {LONGEST_ROW:,}, not {length:,}")
    if too_long not in ("cut", "drop"):
        raise Error(f"{option('too_long')} must be cut or drop, not {too_long!r}")
    shards, folder = open_shards(source), locate(output)
    if shards.folder.resolve() == folder.resolve():
        raise Error(f"{shards.folder} cannot be both the source and the output")
    given = check_shards(shards.folder, progress=progress)
    settings = {"length": length, "seed": seed, "too_long": too_long, "parquet": bool(parquet)}
    settings |= {
        name: given.settings[name] for name in ("bos_id", "contents", "pad_id") if name in given.settings
    }
    job = Job(
        VERSION,
        given.tokenizer_digest,
        given.vocab_size,
        "bin",
        find_format("bin").choose_dtype(given.vocab_size, None),
        given.eot,
        given.eot_id,
        min(_SHARD_ROWS, _SHARD_TOKENS // length) * length,
        settings,
        (as_input(shards),),
    )
    target, counts = Output(folder, job), Counter[str]()
    with ExitStack() as stack:
        stack.enter_context(target.writing())
        stack.callback(target.give_up)
        target.claim({"rows"}, overwrite)
        listed = stack.enter_context(places.temporary_file(folder))
        documents = Source(shards, listed, write_lists(shards, [listed], 0, None)[0], (seed, 0))
        # A pack is never resumed. Its receipts say which files are its own, for a job that replaces it.
        receipts = Receipts(target.work / "rows")
        receipts.folder.mkdir(parents=True, exist_ok=True)
        with (
            places.scratch(receipts.folder) as scratch,
            ShardWriter(
                job,
                folder,
                scratch,
                "rows-",
                numbers=range(100_000),
                tokenizer_name="",
                shards=(),
                sizes=None,
                origins=given.origins is not None,
                record=lambda shard: receipts.add(Receipt((shard,), 0)),
            ) as writer,
            _RowWriter(documents, writer, job) as rows,
        ):
            for number, pool in enumerate(_pools(documents, length)):
                examples = pieces(_without_long_chats(pool, documents, job, counts), length)
                for _ in rows.write(*_arranged(examples, length, seed, number)):
                    progress("packing", min(rows.count * length, given.tokens), given.tokens, "tokens")
        progress("packing", given.tokens, given.tokens, "tokens")
        if not rows.count:
            cause = f"no chat has anything to train on within {length:,} tokens" if counts else "it is empty"
            raise Error(f"nothing is left of {shards.folder} to pack: {cause}")
        packing = Packing(length, rows.count, counts["cut"], counts["dropped"])
        sources = origins.sources_of(shards.folder, given)
        table = origins.drawn_from(sources, len(writer.shards)) if given.origins else None
        manifest = Manifest.of(job, writer.shards, packing=packing, origins=table)
        return target.finish(manifest, kept_tokenizer.kept_files(shards.folder, given))


def _pools(source: Source, length: int) -> Iterator[Offsets]:
    """Every document once, in random order, as rows of (start, size, origin)."""
    left = source.tokens
    while left:
        pool: list[Offsets] = []
        count = tokens = 0
        while tokens < left and count < _POOL_EXAMPLES and tokens < _POOL_ROWS * length:
            pool.append(source.draw(min(left - tokens, _AT_ONCE, _POOL_ROWS * length), at_least_one=True))
            count, tokens = count + len(pool[-1]), tokens + int(pool[-1][:, 1].sum())
        left -= tokens
        yield np.concatenate(pool)


def _without_long_chats(pool: Offsets, source: Source, job: Job, counts: Counter[str]) -> Offsets:
    """Cut each to a row, or drop it by making it empty. One that cutting leaves untrained is dropped."""
    length = job.settings["length"]
    for number in np.flatnonzero(pool[:, 1] > length).tolist() if job.has_masks else ():
        start, size, _ = pool[number].tolist()
        if job.contents == "mixed" and all(mask.all() for mask in source.masks(start, size)):
            continue  # plain text
        # The first token is never predicted.
        kept = job.settings["too_long"] == "cut" and any(m.any() for m in source.masks(start + 1, length - 1))
        pool[number, 1] = length if kept else 0
        counts["cut" if kept else "dropped"] += 1
    return pool


def _arranged(examples: Offsets, length: int, *seed: int) -> tuple[Offsets, Offsets]:
    """The examples row by row, and how many each row has. The rows are shuffled: best fit sorts them."""
    if not len(examples):
        return examples, np.empty(0, np.int64)
    rows = best_fit(examples[:, 1], length)
    count = int(rows.max()) + 1
    rows = permute(np.arange(count), count, *seed, "rows")[rows]
    return examples[np.lexsort((-examples[:, 1], rows))], np.bincount(rows)


class _RowWriter:
    """Writes whole rows, as many to every shard. Use it in a `with` block, inside that of `writer`."""

    def __init__(self, source: Source, writer: ShardWriter, job: Job) -> None:
        self._source, self._writer, self._job = source, writer, job
        self._length = job.settings["length"]
        self._shard_rows = job.shard_size // self._length
        self.count = 0
        self._row_sizes: list[Offsets] = []  # of the shard that is being written
        self._parquet: Any = None

    def __enter__(self) -> "_RowWriter":
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        if kind is None and self._row_sizes:
            self._end_shard()
        elif self._parquet is not None:
            self._parquet.close()

    def write(self, examples: Offsets, row_sizes: Offsets) -> Iterator[None]:
        """Row `i` has the next `row_sizes[i]` examples. Yields now and then, for progress."""
        steps = self._steps(examples, row_sizes)
        for group in gathered(steps, lambda step: step[0], tokens_at_once([self._source])):
            starts, lengths, _ = np.concatenate([taken for taken, _ in group]).T
            ids = np.empty(lengths.sum(), self._source.shards.manifest.dtype)
            mask = np.empty(len(ids), bool) if self._job.has_masks else None
            self._source.read(starts, lengths, np.cumsum(lengths) - lengths, ids, mask)
            stop = 0
            for taken, sizes in group:
                own = slice(stop, stop := stop + int(taken[:, 1].sum()))
                self._write_step(ids[own], None if mask is None else mask[own], taken, sizes)
                yield

    def _steps(self, examples: Offsets, row_sizes: Offsets) -> Iterator[tuple[Offsets, Offsets]]:
        """The same, a few rows at a time, and never across the end of a shard."""
        done = self.count
        while len(row_sizes):
            count = min(max(1, _AT_ONCE // self._length), self._shard_rows - done % self._shard_rows)
            sizes, row_sizes = np.split(row_sizes, [count])
            taken, examples = np.split(examples, [sizes.sum()])
            done += len(sizes)
            yield taken, sizes

    def _write_step(
        self, ids: NDArray[Any], mask: NDArray[np.bool_] | None, taken: Offsets, sizes: Offsets
    ) -> None:
        ends = np.cumsum(taken[:, 1])
        self._writer.write(ids, ends, mask, origins=taken[:, 2])
        if self._job.settings["parquet"]:
            self._write_parquet(ids, mask, ends, sizes)
        self._row_sizes.append(sizes)
        self.count += len(sizes)
        if self.count % self._shard_rows == 0:
            self._end_shard()

    def _end_shard(self) -> None:
        ends = np.cumsum(np.concatenate(self._row_sizes))
        self._writer.beside(ROWS_SUFFIX).write_bytes(ends.astype("<u8").tobytes())
        if self._parquet is not None:
            self._parquet.close()
        self._row_sizes, self._parquet = [], None
        self._writer.end_shard()

    def _write_parquet(
        self, ids: NDArray[Any], mask: NDArray[np.bool_] | None, ends: Offsets, row_sizes: Offsets
    ) -> None:
        """The columns that TRL's own packing leaves, and its collator reads."""
        import pyarrow as pa
        import pyarrow.parquet as pq

        sizes = np.diff(ends, prepend=0)
        labels = ids.astype(np.int32)
        if mask is not None:
            labels[~mask] = IGNORED
        labels[ends - sizes] = IGNORED
        example_bounds = np.append(0, np.cumsum(row_sizes)).astype(np.int32)
        token_bounds = np.append(0, ends)[example_bounds].astype(np.int32)
        table = pa.table(
            {
                "input_ids": pa.ListArray.from_arrays(token_bounds, ids.astype(np.int32)),
                "labels": pa.ListArray.from_arrays(token_bounds, labels),
                "seq_lengths": pa.ListArray.from_arrays(example_bounds, sizes.astype(np.int32)),
            }
        )
        if self._parquet is None:
            path: Path = self._writer.beside(".parquet")
            self._parquet = pq.ParquetWriter(path, table.schema, write_statistics=False)
        self._parquet.write_table(table)
