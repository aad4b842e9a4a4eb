"""Keeping only the first of documents with equal ids, in memory that does not grow with their number.

    sort      a unit's documents by hash, less the repeats within it, in a bucket for each range of hashes
    compare   one bucket of every unit, and list its repeats, in a bucket for each unit
    remove    a unit's repeats from its list

A document that comes a million times is in a bucket once for each unit at most, so buckets stay even. Hashes
only say which documents to compare: a repeat is one whose ids were all found equal.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from bytemill.corpus.batch import Offsets
from bytemill.jobs.runner import Worker
from bytemill.mixing.copying import SourceTokens
from bytemill.mixing.lists import HASH, LENGTH, ORIGIN, DocumentList, ListUnit, Made, Planner, in_steps

_UNIT = 1 << 19  # documents
# In the lists of this file, this column has a document's number among those of all the sources.
_NUMBER = ORIGIN


def without_duplicates(
    planner: Planner, lists: Sequence[DocumentList], tokens: SourceTokens
) -> list[DocumentList]:
    """Returns lists that have hashes without the documents that equal an earlier one, of any of them."""
    firsts = list(accumulate((listed.documents for listed in lists), initial=0))
    groups = [in_steps(range(listed.documents), _UNIT) for listed in lists]
    starts = np.array([firsts[n] + some.start for n, group in enumerate(groups) for some in group], np.int64)
    count = -(-firsts[-1] // _UNIT)
    lowest = np.array([bucket * 2**64 // count - 2**63 for bucket in range(count)], np.int64)
    sorted_lists = planner.run("sorting by hash", partial(_sort, lists, tokens, starts, lowest), groups)
    by_hash = _Buckets(planner.joined(*sorted_lists), count + 1)
    buckets = [in_steps(range(firsts[-1]), _UNIT)]  # Each has about so many documents.
    (repeats,) = planner.run("comparing documents", partial(_compare, by_hash, tokens, starts), buckets)
    by_unit = _Buckets(repeats, len(starts))
    return planner.run("removing duplicates", partial(_remove, lists, by_hash, by_unit, starts), groups)


class _Buckets:
    """A list whose every file has `count` buckets of rows. Attached to each file are their bounds."""

    def __init__(self, listed: DocumentList, count: int) -> None:
        self._listed, self.count = listed, count
        self._bounds = listed.attached(np.int64)
        self._firsts = np.cumsum([0, *(file.rows for file in listed.files)], dtype=np.int64)

    def read(self, bucket: int, file: int | None = None) -> Offsets:
        """Returns a bucket's rows in one file, or in all."""
        files = np.arange(len(self._listed.files)) if file is None else np.array([file])
        places = np.column_stack([files * (self.count + 1) + bucket, np.full(len(files), 2)])
        starts, stops = self._bounds.gather(places, 2 * len(files)).reshape(-1, 2).T
        return self._listed.gather(np.column_stack([self._firsts[files] + starts, stops - starts]))


def _sort(
    lists: Sequence[DocumentList],
    tokens: SourceTokens,
    starts: Offsets,
    lowest: Offsets,
    unit: ListUnit,
    worker: Worker,
) -> Iterator[Made]:
    """Sorts a unit's documents into buckets. The repeats within it make one more, after the others."""
    rows = lists[unit.group].rows_of(unit.documents)
    rows[:, _NUMBER] = starts[unit.index] + np.arange(len(rows))
    rows = rows.take(rows[:, HASH].argsort(), axis=0)
    repeats = _repeats(rows, tokens, worker)
    # Every rank has to write the same bytes, and the sort leaves equal hashes in any order.
    distinct, repeated = rows.compress(~repeats, axis=0), _in_order(rows.compress(repeats, axis=0))
    if (distinct[1:, HASH] == distinct[:-1, HASH]).any():
        distinct = distinct[np.lexsort((distinct[:, _NUMBER], distinct[:, HASH]))]
    yield from (distinct, repeated)
    yield np.append(distinct[:, HASH].searchsorted(lowest), [len(distinct), len(rows)]).data


def _compare(
    by_hash: _Buckets, tokens: SourceTokens, starts: Offsets, unit: ListUnit, worker: Worker
) -> Iterator[Made]:
    rows = by_hash.read(unit.number)
    hashes = np.sort(rows[:, HASH])
    # Most hashes come once, and sorting them alone is several times as quick as sorting rows.
    if (hashes[1:] == hashes[:-1]).any():
        rows = rows.take(rows[:, HASH].argsort(), axis=0)
        rows = _in_order(rows.compress(_repeats(rows, tokens, worker), axis=0))
    else:
        rows = rows[:0]
    yield rows
    yield np.append(rows[:, _NUMBER].searchsorted(starts), len(rows)).data


def _remove(
    lists: Sequence[DocumentList],
    by_hash: _Buckets,
    by_unit: _Buckets,
    starts: Offsets,
    unit: ListUnit,
    _: Worker,
) -> Iterator[Made]:
    kept = np.ones(unit.size, bool)
    for repeats in (by_hash.read(by_hash.count - 1, unit.index), by_unit.read(unit.index)):
        kept[repeats[:, _NUMBER] - starts[unit.index]] = False
    yield lists[unit.group].rows_of(unit.documents).compress(kept, axis=0)


def _in_order(rows: Offsets) -> Offsets:
    return rows.take(rows[:, _NUMBER].argsort(), axis=0)


def _repeats(rows: Offsets, tokens: SourceTokens, worker: Worker) -> NDArray[np.bool_]:
    """Tells which rows have the ids of one with a lower number. The rows are sorted by hash."""
    repeats, follows = np.zeros(len(rows), bool), rows[1:, HASH] == rows[:-1, HASH]
    undecided = np.flatnonzero(np.append(False, follows) | np.append(follows, False))
    # Each round compares the first document of each hash with the others. Only a collision needs a second.
    while len(undecided):
        hashes, numbers = rows[undecided, HASH], rows[undecided, _NUMBER]
        is_new = np.append(True, hashes[1:] != hashes[:-1])
        group = is_new.cumsum() - 1
        is_first = numbers == np.minimum.reduceat(numbers, np.flatnonzero(is_new))[group]
        firsts, undecided = undecided[is_first][group[~is_first]], undecided[~is_first]
        equal = rows[firsts, LENGTH] == rows[undecided, LENGTH]
        pairs = (rows.take(each[equal], axis=0) for each in (firsts, undecided))
        equal[equal] = _have_equal_ids(tokens, worker, *pairs)
        repeats[undecided[equal]] = True
        undecided = undecided[~equal]
    return repeats


def _have_equal_ids(tokens: SourceTokens, worker: Worker, left: Offsets, right: Offsets) -> NDArray[np.bool_]:
    """Compares pairs of documents of equal lengths."""
    equal, done = np.ones(len(left), bool), 0
    for one, other in zip(tokens.runs(left), tokens.runs(right), strict=True):
        equal[done + one.ends.searchsorted(np.flatnonzero(one.ids != other.ids), "right")] = False
        done += len(one.ends)
        worker.advance(0)
    return equal
