"""Leaving out the documents that are not UTF-8, and logging the records that are left out."""

import logging
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from bytemill._kernels import invalid_places
from bytemill.corpus.batch import BadRecord, Batch, empty_batch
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


def valid_only(batches: Iterable[Batch]) -> Iterator[Batch]:
    """Yields the same documents, with each invalid one moved to a batch's `skipped`."""
    runs = chain.from_iterable(map(_runs, batches))
    for batch in runs:
        if batch.unfinished:
            yield from _long_document(chain([batch], runs))
        else:
            yield _without_invalid(batch)


def _runs(batch: Batch) -> Iterator[Batch]:
    """Splits a batch, so that a stretch of a document that spans batches is in a batch of its own."""
    first, stop = int(batch.resumed), len(batch) - batch.unfinished
    if batch.resumed:
        yield batch[:1]
    yield replace(batch[first:stop], progress=batch.progress, skipped=batch.skipped)
    if batch.unfinished and stop >= first:
        yield batch[stop:]


def _without_invalid(batch: Batch) -> Batch:
    kept = np.ones(len(batch), bool)
    skipped = []
    for document, offset in invalid_places(batch):
        assert batch.blame is not None
        skipped.append(batch.blame(int(batch.starts[document]) + offset))
        kept[document] = False
    return replace(
        batch,
        starts=batch.starts[kept],
        ends=batch.ends[kept],
        records=None if batch.records is None else batch.records[kept],
        skipped=(*batch.skipped, *skipped),
    )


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
            yield replace(empty_batch(skipped=faults), records_read=run.records_read)
            return
        waiting.seek(0)
        for index, size in enumerate(sizes):
            data = borrow(size)
            waiting.readinto(data.data)
            batch = Batch(data, np.array([0]), np.array([size]), index > 0, index < len(sizes) - 1)
            yield replace(batch, records=run.records, records_read=run.records_read)
