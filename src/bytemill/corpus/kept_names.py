"""What a job that may keep fields calls. Only one that does keep some loads pyarrow."""

import logging
from collections.abc import Sequence
from contextlib import closing
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from bytemill.corpus.batch import Batch, Offsets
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
    """Raises an error for a name in `keep` that no record has. A pipe cannot be looked into beforehand.

    It reads until it has seen each of them: first the start of every file, and only then the rest.
    """
    missing = dict(enumerate(corpus.settings.keep))
    if not missing or corpus.size is None:
        return
    for size, most_batches in ((_FIRST_LOOK, 1), (_FIRST_LOOK << 6, None)):
        for file in corpus.files:
            if next((alone := corpus.narrowed([file])).formats()) is TEXT:
                continue
            for lane in islice(alone.lanes(None, size, None), most_batches):
                with closing(lane):
                    for item in islice(lane, most_batches):
                        kept = item.parsed().kept
                        missing = {n: name for n, name in missing.items() if kept is None or not kept.has(n)}
                        if not missing:
                            return
        if most_batches and corpus.size > 1 << 28:
            logging.getLogger("bytemill").info(
                "no file starts with a record that has the field %r; looking further", min(missing.values())
            )
    raise Error(f"{option('keep')}: no record of the corpus has the field {min(missing.values())!r}")
