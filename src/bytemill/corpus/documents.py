"""Whatever a caller passes as documents, as batches."""

import sys
from collections.abc import Iterable, Iterator
from typing import Any

from bytemill.corpus.batch import BATCH_SIZE, Batch, pack
from bytemill.corpus.corpus import Corpus
from bytemill.errors import Error
from bytemill.support.mistakes import refuse_table

# An Arrow string array is an iterable too.
Documents = Corpus | Iterable[str | bytes]
_MOST_DOCUMENTS = 1 << 16


def as_batches(documents: Iterable[str | bytes], size: int = BATCH_SIZE) -> Iterator[Batch]:
    """Returns an Arrow string array, or any iterable of `str` or `bytes`, in batches."""
    if is_columnar(documents):
        return _arrow_batches(documents, size)
    return _packed_batches(iter(refuse_others(documents)), size)


def refuse_others(documents: Iterable[str | bytes]) -> Iterable[str | bytes]:
    """Returns the documents, or raises an error for one text, a path or a table in their place."""
    if isinstance(documents, (str, bytes, bytearray)) or hasattr(documents, "__fspath__"):
        raise TypeError(
            f"expected documents, not one {type(documents).__name__}: "
            "put a text in a list, or a path in bytemill.Corpus(...)"
        )
    refuse_table(documents)
    return documents


def is_columnar(documents: Documents) -> bool:
    """Returns whether batches can be had without a Python object for each document."""
    arrow = sys.modules.get("pyarrow")
    return isinstance(documents, (Corpus, arrow.Array, arrow.ChunkedArray) if arrow else Corpus)


def _packed_batches(documents: Iterator[str | bytes], size: int) -> Iterator[Batch]:
    group: list[str | bytes] = []
    room = size
    for index, document in enumerate(documents):
        if not isinstance(document, (str, bytes)):
            raise TypeError(f"document {index} is {type(document).__name__}, not str or bytes")
        group.append(document)
        room -= len(document)
        if room <= 0 or len(group) == _MOST_DOCUMENTS:
            yield pack(group)
            group, room = [], size
    if group:
        yield pack(group)


def _arrow_batches(array: Any, size: int) -> Iterator[Batch]:
    from bytemill.corpus.readers.tables import array_batches, holds_text, nulls  # loads pyarrow

    if not holds_text(array.type):
        raise TypeError(f"expected an Arrow array of strings, not of {array.type}")
    first = 0
    for chunk in getattr(array, "chunks", [array]):
        if (absent := nulls(chunk)) is not None and absent.any():
            raise Error(f"document {first + absent.argmax()} is null, not a string")
        for batch, _ in array_batches(chunk, size):
            yield batch
        first += len(chunk)
