"""Telling which of an append's files are in the shards already, under whatever name and in whatever form.

A file is known by its path, by being the same file as an earlier input, or else by its contents. Contents are
compared as ids, with those in the shards. So a file is recognised after `gzip`, a copy, a move or a change of
format, and the earlier input need no longer exist.
"""

import logging
import os
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import closing
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import xxhash
from numpy.typing import NDArray

from bytemill.corpus import Unit
from bytemill.corpus.batch import Offsets
from bytemill.encoding.plan import as_input
from bytemill.encoding.task import Encoded, Encoder
from bytemill.errors import Error, option
from bytemill.jobs.task import Worker
from bytemill.shards.manifest import Input
from bytemill.shards.reader import Shards, listed_documents
from bytemill.shards.writer import Mask
from bytemill.storage.listing import File, Part, comparable_stamps, identity

# Two files are compared in full only if their first documents begin with so many equal ids.
_HEAD = 256
_HEAD_BATCH = 1 << 14  # bytes


class _Stored(NamedTuple):
    """Where an earlier input's documents lie, counted in tokens over all shards."""

    input: Input
    start: int
    first_length: int
    tokens: int
    documents: int


def new_files(shards: Shards, files: Sequence[File], encoder: Encoder) -> list[File]:
    """Returns the files that the shards lack. One that they hold only in part, or as it was, is an error."""
    known = {input.path: input for input in shards.manifest.inputs if input.size is not None}
    unknown, touched = [], []
    for file in files:
        if (input := as_input(file)).path not in known:
            unknown.append(file)
        elif known[input.path].size != input.size:
            raise _changed(shards, input.path)
        elif known[input.path].stamp != input.stamp and input.size:
            touched.append(file)  # A checkout or a download gives the same contents a new time.
    if not touched and all(file.size is None for file in unknown):
        return unknown

    by_identity = {identity(input.path): input for input in known.values()}
    contents = _Contents(shards, encoder)
    for file in touched:
        if not contents.twin_of(file):
            raise _changed(shards, as_input(file).path)
    new, passed = [], []
    for file in unknown:
        if file.size and (twin := _same_file(shards, file, by_identity) or contents.twin_of(file)):
            passed.append(f"{file.name} is {twin.path}")
        else:
            new.append(file)
    if passed:
        more = f", and {len(passed) - 1:,} more like it" if len(passed) > 1 else ""
        message = "encoded already under another name, and not added again: %s%s"
        logging.getLogger("bytemill").warning(message, passed[0], more)
    return new


def _changed(shards: Shards, name: str) -> Error:
    return Error(
        f"cannot append to {shards.folder}: {name} has changed since it was encoded, and shards are "
        f"never changed; leave that file out, or encode everything with {option('overwrite', True)}"
    )


def _same_file(shards: Shards, file: File, by_identity: dict[Hashable, Input]) -> Input | None:
    """Returns the earlier input that this file is by another path, such as a link."""
    input = as_input(file)
    if twin := by_identity.get(identity(input.path)):
        comparable = comparable_stamps(input.path, twin.path)
        if input.size != twin.size or (comparable and input.stamp != twin.stamp):
            raise _changed(shards, f"{input.path}, which is {twin.path},")
    return twin


class _Contents:
    """Finds the earlier input that has a file's ids. It reads the shards' indexes, and each input's start."""

    def __init__(self, shards: Shards, encoder: Encoder) -> None:
        if faults := shards.manifest.size_faults(shards.folder):
            raise Error(
                f"{faults[0]}; to write it again, run the command on the files that are encoded already"
            )
        self._shards, self._encoder = shards, encoder
        self._stored_with = cache(self._by_digest)
        placed, unplaced = _places_of_inputs(shards)
        self._unplaced = {_stem(input.path): input for input in unplaced if not os.path.exists(input.path)}
        self._inputs: dict[bytes, dict[int, list[_Stored]]] = {}  # by their heads, and then their tokens
        for stored in placed:
            runs = shards.runs(stored.start, stored.start + min(stored.first_length, _HEAD))
            head = b"".join(self._as_bytes(ids) for ids, _ in runs)
            self._inputs.setdefault(head, {}).setdefault(stored.tokens, []).append(stored)

    def twin_of(self, file: File) -> Input | None:
        refusal = f"cannot append to {self._shards.folder}: {file.name}"
        if twin := self._unplaced.get(_stem(file.path)):
            raise Error(
                f"{refusal} seems to be {twin.path}, which is encoded already, and these shards store no "
                "origins to tell by; name only the new files, or rename it"
            )
        if (head := self._head(file)) not in self._inputs:
            return None
        runs = ((ids, mask) for ids, _, mask, *_ in self._encoded(file))
        digests, total = self._digests(runs, np.array(sorted(self._inputs[head])))
        for tokens, digest in reversed(digests.items()):
            stored = self._stored_with(head, tokens).get(digest)
            if stored and tokens == total:
                return stored.input
            if stored and stored.documents > 1:  # Many files may begin with one document, such as a licence.
                raise Error(
                    f"{refusal} begins with all the documents of {stored.input.path}, which are encoded "
                    "already; put the new ones in a file of their own, or encode everything with "
                    + option("overwrite", True)
                )
        return None

    def _encoded(self, file: File, size: int | None = None) -> Iterator[Encoded]:
        unit, worker = Unit(0, (Part(file),)), Worker(1, lambda count: None)
        with closing(self._encoder.batches(unit, worker, size=size)) as batches:
            yield from (done.result for done in batches)

    def _head(self, file: File) -> bytes:
        head, size = b"", _HEAD * np.dtype(self._shards.manifest.dtype).itemsize
        for ids, ends, *_ in self._encoded(file, _HEAD_BATCH):
            head += self._as_bytes(ids[: min(ends[0], _HEAD) if len(ends) else _HEAD])
            if len(ends) or len(head) >= size:
                break
        return head[:size]

    def _by_digest(self, head: bytes, tokens: int) -> dict[bytes, _Stored]:
        found = {}
        for stored in self._inputs[head][tokens]:
            digests, _ = self._digests(
                self._shards.runs(stored.start, stored.start + tokens), np.array([tokens])
            )
            found[digests[tokens]] = stored
        return found

    def _digests(
        self, runs: Iterable[tuple[NDArray[Any], Mask | None]], lengths: Offsets
    ) -> tuple[dict[int, bytes], int]:
        """Hashes the first ids and their mask, for each of `lengths` that is reached. Also counts all ids."""
        of_ids, of_mask, digests, total = xxhash.xxh3_128(), xxhash.xxh3_128(), {}, 0
        for ids, mask in runs:
            first, last = lengths.searchsorted([total, total + len(ids)], "right")
            start = 0
            for length in [*lengths[first:last].tolist(), None]:
                stop = len(ids) if length is None else length - total
                of_ids.update(self._as_bytes(ids[start:stop]))
                if mask is not None:
                    of_mask.update(mask[start:stop].tobytes())
                if length is not None:
                    digests[length] = of_ids.digest() + of_mask.digest()
                start = stop
            total += len(ids)
        return digests, total

    def _as_bytes(self, ids: NDArray[Any]) -> bytes:
        return ids.astype(self._shards.manifest.dtype, copy=False).tobytes()


def _places_of_inputs(shards: Shards) -> tuple[list[_Stored], list[Input]]:
    """Returns where each input lies that has tokens, and the inputs that were encoded without origins."""
    manifest = shards.manifest
    if manifest.origins is None:
        return [], list(manifest.inputs)
    first_records = np.cumsum([1, *manifest.origins.sources[0].records])
    places = np.zeros((len(manifest.inputs), 4), np.int64)  # the numbers of each `_Stored`
    for rows in listed_documents(shards):
        if len(rows := rows[rows[:, 2] > 0]):
            owner_of_each = first_records.searchsorted(rows[:, 2], "right") - 1
            owners, firsts, counts = np.unique(owner_of_each, return_index=True, return_counts=True)
            begins = places[owners, 3] == 0
            places[owners[begins], :2] = rows[firsts[begins], :2]
            places[owners, 2] += np.add.reduceat(rows[:, 1], firsts)
            places[owners, 3] += counts
    inputs = [_Stored(input, *place) for input, place in zip(manifest.inputs, places.tolist(), strict=True)]
    unplaced = [each.input for each in inputs if not each.documents] if None in manifest.origins.bases else []
    return [each for each in inputs if each.tokens], unplaced


def _stem(path: str) -> str:
    """Returns "a" for data/a.jsonl.gz."""
    return os.path.basename(path).partition(".")[0]
