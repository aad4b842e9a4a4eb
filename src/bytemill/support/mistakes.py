"""Refusing what a caller passed as documents by mistake."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import TypeVar, cast

from bytemill.errors import Error

Documents = TypeVar("Documents", bound=Iterable[object])

_LOOKED_AT = 8
_CORPUS_FILE = re.compile(r"\S+\.(txt|jsonl?|ndjson|parquet|arrow|[ct]sv)(\.(gz|zstd?|bz2|xz))?", re.I)


class NotDocumentsError(Error, TypeError):
    """Something that can be iterated, but does not give the texts that were meant."""


def refuse_file_names(documents: Documents) -> Documents:
    """Raises an error if the first documents all name files. Use the result: an iterator has moved on."""
    if not isinstance(documents, list | tuple | set | Iterator):
        return documents
    first = list(islice(documents, _LOOKED_AT))
    if first and all(map(_names_a_file, first)):
        raise NotDocumentsError(
            f"the documents look like names of files, such as {first[0]!r}; to read the files, pass "
            "bytemill.Corpus(paths), and if the names themselves are the text, pass them as bytes"
        )
    return cast(Documents, chain(first, documents)) if isinstance(documents, Iterator) else documents


def refuse_table(documents: object) -> None:
    """Raises an error for a dict or a DataFrame, whose iteration gives the names of its columns."""
    if isinstance(documents, Mapping) or hasattr(type(documents), "columns"):
        raise NotDocumentsError(
            f"expected documents, not a {type(documents).__name__}, which gives only its keys; pass one of "
            "its columns, as in documents['text'], or list(documents) if the keys are the texts"
        )


def _names_a_file(text: object) -> bool:
    if not isinstance(text, str) or len(text) > 4096:
        return False
    return bool(_CORPUS_FILE.fullmatch(text)) or (bool(text.strip("./")) and os.path.exists(text))
