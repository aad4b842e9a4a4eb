"""The first step of a mix or a pack: checking the sources' files, and listing their documents."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
import xxhash
from numpy.typing import NDArray

from bytemill import _kernels
from bytemill.corpus.batch import Offsets
from bytemill.errors import Error, option
from bytemill.jobs.runner import Worker
from bytemill.mixing.copying import in_order
from bytemill.mixing.file_array import FileArray
from bytemill.mixing.lists import (
    LENGTH,
    ORIGIN,
    START,
    DocumentList,
    ListUnit,
    Made,
    Planner,
    documents_by_shard,
)
from bytemill.mixing.sources import Sources, pieces_in
from bytemill.shards.manifest import LeftOut
from bytemill.shards.reader import documents_ending_in

if TYPE_CHECKING:
    from bytemill.mixing.conditions import Condition

_HASHED_AT_ONCE = 1 << 20  # tokens


@dataclass
class Lister:
    """The lists get the hashes of the ids if there is a seed, and then those of `hash_texts`."""

    sources: Sources
    conditions: "dict[int, Condition]" = field(default_factory=dict)  # by the source's number
    hash_seed: int | None = None
    hash_texts: Callable[[ListUnit, int, Offsets], NDArray[np.uint64]] | None = None

    def run(self, planner: Planner, whole_only: bool = False) -> tuple[list[DocumentList], list[LeftOut]]:
        """Lists each source's documents that meet its condition.

        With `whole_only`, the document that an earlier mix has cut is left out.
        """
        sources, left_out = self.sources, []
        sources.tokenizer_files()  # They are checked now, while no old output has been deleted.
        task = partial(self._list, sources.ids_only().ids, whole_only)
        lists = planner.run("checking the sources", task, list(map(documents_by_shard, sources.opened)))
        for number, (manifest, listed) in enumerate(zip(sources.manifests, lists, strict=True)):
            if not listed.tokens and (condition := self.conditions.get(number)):
                folder = sources.opened[number].folder
                raise Error(f"{option('where')} {condition.text!r} leaves nothing of {folder}")
            failed = LeftOut(number, "where", listed.counts["failed"], listed.counts["failed tokens"])
            if listed.documents + failed.documents < manifest.documents:
                tokens = manifest.tokens - listed.tokens - failed.tokens
                left_out.append(LeftOut(number, "cut by an earlier mix", 1, tokens))
            if failed.documents:
                left_out.append(failed)
        return lists, left_out

    def _list(self, ids: FileArray, whole_only: bool, unit: ListUnit, worker: Worker) -> Iterator[Made]:
        """Checks the files of one shard, and lists the documents that end in it."""
        sources, number, done = self.sources, unit.group, 0
        source, condition = sources.opened[number], self.conditions.get(number)
        if faults := source.manifest.shards[unit.number].faults(source.folder):
            raise Error("\n  ".join([f"{source.folder} does not match its manifest:", *faults]))
        verdicts = condition.verdicts(unit.number) if condition else None
        for rows in documents_ending_in(source, unit.number):
            if whole_only and pieces_in(source.manifest) == "last":
                rows = rows[rows[:, START] + rows[:, LENGTH] < source.manifest.tokens]
            if not (count := len(rows)):
                continue
            if number:
                rows[:, START] += sources.first_tokens[number]
                rows[:, ORIGIN] += sources.first_origins[number]
            if sources.keep:  # The rows then have numbers for origins: see field_rows.py.
                rows[:, ORIGIN] = sources.first_documents[number] + unit.documents[done] + np.arange(count)
            if self.hash_seed is not None:
                rows = np.column_stack(
                    [rows, hash_documents(ids, rows, self.hash_seed, worker).view(np.int64)]
                )
            if self.hash_texts:
                rows = np.column_stack([rows, self.hash_texts(unit, done, rows).view(np.int64)])
            if verdicts is not None:
                meets = verdicts[done : done + count]
                yield {"failed": count - int(meets.sum()), "failed tokens": int(rows[:, LENGTH] @ ~meets)}
                rows = rows.compress(meets, axis=0)
            done += count
            yield rows


def hash_documents(ids: FileArray, rows: Offsets, seed: int, worker: Worker) -> NDArray[np.uint64]:
    """Returns the hashes of documents that follow each other in `ids`, which gives uint32.

    Each is the XXH3-64 of a document's ids, as little-endian uint32, with the seed modulo 2^64. Validation
    sets depend on this rule, so it may never change.
    """
    edges = np.flatnonzero(np.diff((rows[:, START] + rows[:, LENGTH]) // _HASHED_AT_ONCE)) + 1
    # A document that may be larger than memory makes a group of its own.
    after_long = np.flatnonzero(rows[:, LENGTH] > _HASHED_AT_ONCE) + 1
    groups = (rows[first:stop] for first, stop in pairwise(sorted({0, *edges, *after_long, len(rows)})))
    return np.concatenate(list(in_order(partial(_hash_group, ids, seed % 2**64), groups, worker)))


def _hash_group(ids: FileArray, seed: int, rows: Offsets) -> NDArray[np.uint64]:
    start, stop = rows.item(0, START), rows.item(-1, START) + rows.item(-1, LENGTH)
    hashes = np.empty(len(rows), np.uint64)
    if rows.item(0, LENGTH) > _HASHED_AT_ONCE:
        digest = xxhash.xxh3_64(seed=seed)
        for first in range(start, stop, _HASHED_AT_ONCE):
            digest.update(ids.read(first, min(stop, first + _HASHED_AT_ONCE)).data)
        hashes[0] = digest.intdigest()
    else:
        _kernels.hash_documents(ids.read(start, stop), np.ascontiguousarray(rows[:, LENGTH]), seed, hashes)
    return hashes
