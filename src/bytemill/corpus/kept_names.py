"""What a job that may keep fields calls. Only one that does keep some loads pyarrow."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from bytemill.corpus.batch import BATCH_SIZE, Batch, Offsets, Unparsed
from bytemill.corpus.corpus import Corpus
from bytemill.corpus.formats import TEXT
from bytemill.errors import Error, option

if TYPE_CHECKING:
    from bytemill.corpus.kept import Kept

_FIRST_LOOK = 1 << 16  # bytes of a file


def kept_at(batch: Batch, records: Offsets, names: Sequence[str]) -> "Kept | None":
    """Returns the fields of some of a batch's records, which may repeat. A text file's are null."""
    if not names:
        return None
    from bytemill.corpus.kept import kept_of_cells

    kept: Kept | None = batch.kept
    if kept is None:
        return kept_of_cells([None] * len(names), len(records))
    return kept if np.array_equal(records, own := batch.records) else kept[own.searchsorted(records)]


def refuse_unknown_fields(corpus: Corpus) -> None:
    """Raises an error for a name in `keep` that no record has. A pipe on its own does so at its end.

    It reads until it has seen each of them: first the start of every file, and only then the rest.
    """
    missing = dict(enumerate(corpus.settings.keep))

    def watched(lane: Iterable[Batch | Unparsed]) -> Iterator[Batch | Unparsed]:
        for item in lane:
            if missing and (kept := (item := item.parsed()).kept) is not None:
                for index in list(filter(kept.has, missing)):
                    del missing[index]
            yield item
        if missing:
            raise Error(f"{option('keep')}: no record of the corpus has the field {min(missing.values())!r}")

    def looks() -> Iterator[Batch | Unparsed]:
        for size, most_batches in ((_FIRST_LOOK, 1), (BATCH_SIZE, None)):
            for alone in (corpus.narrowed([file]) for file in corpus.files):
                lanes = () if next(alone.formats()) is TEXT else alone.lanes(None, size, None)
                for lane in islice(lanes, most_batches):
                    with closing(lane):
                        yield from islice(lane, most_batches)
            if most_batches and (corpus.size or 0) > 1 << 28:
                message = "no file starts with a record that has the field %r; looking further"
                logging.getLogger("bytemill").info(message, min(missing.values()))

    if missing and corpus.size is not None:
        for _ in watched(looks()):
            if not missing:
                break
    elif missing and len(corpus.files) == 1:
        corpus.watch = watched
