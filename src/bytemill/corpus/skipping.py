"""Leaving out the documents that are not UTF-8, and logging the records that are left out."""

import logging
import tempfile
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from typing import cast

import numpy as np
from msgspec.structs import replace

from bytemill._kernels import invalid_places
from bytemill.corpus.batch import BadRecord, Batch, Unparsed, empty_batch
from bytemill.corpus.buffers import borrow

_MOST_SKIPS_SHOWN = 10
_log = logging.getLogger("bytemill")


def log_skipped(records: tuple[BadRecord, ...], earlier: int) -> None:
    """Logs the first few bad records of a pass as warnings, and the others at level DEBUG."""
    shown = max(0, _MOST_SKIPS_SHOWN - earlier)
    for record in records[:shown]:
        _log.warning("skipped %s", record.error())
    if earlier <= _MOST_SKIPS_SHOWN < earlier + len(records):
        _log.warning("more bad records follow; they are skipped and counted, but not named")
    if _log.isEnabledFor(logging.DEBUG):
        for record in records[shown:]:
            _log.debug("skipped %s", record.error())


def valid_only(batches: Iterable[Batch | Unparsed]) -> Iterator[Batch | Unparsed]:
    """Yields the same documents, with each invalid one moved to a batch's `skipped`."""
    runs = chain.from_iterable(map(_runs, batches))
    for batch in runs:
        if isinstance(batch, Unparsed):
            yield replace(batch, parse=partial(_parse_valid, batch.parse))
        elif batch.unfinished:
            yield from _long_document(chain([batch], cast(Iterator[Batch], runs)))
        else:
            yield _without_invalid(batch)


def _runs(batch: Batch | Unparsed) -> Iterator[Batch | Unparsed]:
    """Splits a batch, so that a stretch of a document that spans batches is in a batch of its own."""
    if isinstance(batch, Unparsed) or not (batch.resumed or batch.unfinished):
        yield batch
        return

    def run(first: int, stop: int, progress: int = 0) -> Batch:
        own = batch.only(slice(first, stop))
        return replace(own, progress=progress, numbers=None, counts=(len(own) - own.resumed,))

    first, stop = int(batch.resumed), len(batch) - batch.unfinished
    if batch.resumed:
        yield run(0, 1)
    yield run(first, stop, batch.progress)
    if batch.unfinished and stop >= first:
        yield run(stop, len(batch))


def _parse_valid(parse: Callable[[], Batch]) -> Batch:
    return _without_invalid(parse())


def _without_invalid(batch: Batch) -> Batch:
    if not (places := invalid_places(batch)):
        return batch
    kept = np.ones(len(batch), bool)
    skipped = []
    for document, offset in places:
        assert batch.blame is not None
        skipped.append(batch.blame(int(batch.starts[document]) + offset))
        kept[document] = False
    return replace(batch.only(kept), skipped=(*batch.skipped, *skipped))


def _long_document(runs: Iterator[Batch]) -> Iterator[Batch]:
    """None of a document may be handed on before all of it is known to be valid, so it waits on disk."""
    faults: tuple[BadRecord, ...] = ()
    sizes = []
    with tempfile.TemporaryFile() as waiting:
        for run in runs:
            if len(run) == 0:
                yield run
                continue
            faults = faults or _without_invalid(run).skipped
            if not faults:
                sizes.append(waiting.write(run.data[run.starts[0] : run.ends[0]].data))
            if not run.unfinished:
                break
        if faults:
            yield empty_batch(skipped=faults, records=1)
            return
        waiting.seek(0)
        for index, size in enumerate(sizes):
            data = borrow(size)
            waiting.readinto(data.data)
            bounds = np.array([0, size])
            yield Batch(
                data, bounds[:1], bounds[1:], index > 0, index < len(sizes) - 1, counts=(int(not index),)
            )
