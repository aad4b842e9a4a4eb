"""Noticing a likely mistake in what a caller passed."""

import logging
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import TypeVar, cast

Documents = TypeVar("Documents", bound=Iterable[object])

_LOOKED_AT = 8
_CORPUS_FILE = re.compile(r"\S+\.(txt|jsonl?|ndjson|parquet|arrow|[ct]sv)(\.(gz|zstd?|bz2|xz))?", re.I)


def warn_of_file_names(documents: Documents) -> Documents:
    """Warn if the first documents all name files. Use the result in their place: an iterator has moved on."""
    if not isinstance(documents, list | tuple | set | Iterator):
        return documents
    first = list(islice(documents, _LOOKED_AT))
    if first and all(map(_names_a_file, first)):
        logging.getLogger("bytemill").warning(
            "the documents look like names of files, such as %r, but are taken as the text itself; "
            "to read the files, pass bytemill.Corpus(paths)",
            first[0],
        )
    return cast(Documents, chain(first, documents)) if isinstance(documents, Iterator) else documents


def is_table(documents: object) -> bool:
    """Iterating a dict or a DataFrame gives the names of its columns, which would pass for texts."""
    return isinstance(documents, Mapping) or hasattr(documents, "columns")


def warn_of_table(documents: object) -> None:
    if is_table(documents):
        logging.getLogger("bytemill").warning(
            "the documents are a %s, so its keys are taken as the texts; "
            "to use one of its columns, pass that, as in documents['text']",
            type(documents).__name__,
        )


def _names_a_file(text: object) -> bool:
    if not isinstance(text, str) or len(text) > 4096:
        return False
    return bool(_CORPUS_FILE.fullmatch(text)) or (bool(text.strip("./")) and os.path.exists(text))
