"""The version of the rules by which a corpus's files become documents.

A job stores it, and so is not resumed under rules that give other documents. A corpus has the lowest version
that reads it as today's rules do, so that a change of the rules stops only the jobs that it bears on.

1. The first rules.
2. CSV is read by rows, and a JSON array by elements.
3. TSV is quoted or not as a whole file. A separator's "\\n" stands for a file's own line ends. More of a
   chat counts as its text.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from bytemill.corpus.formats import FORMATS, JSON_ARRAY, TEXT, named_kind, suffixes
from bytemill.corpus.opening.content import MOST_OPENED, open_content
from bytemill.corpus.readers.separators import refuse_unparted, separator_in
from bytemill.corpus.settings import Settings
from bytemill.storage.listing import File


def version_of(files: Sequence[File], settings: Settings) -> int:
    """Returns the version, from the files' first bytes. Of too many to open, it assumes the worst.

    A file that earlier rules read wrongly, and that today's refuse, raises its error here. A job that has
    done that file already would otherwise go on.
    """
    version = 1
    arrays = [
        file
        for file in files
        if ".json" in file.location.lower() and "json" in suffixes(file) and file.size is not None
    ]
    if len(arrays) > MOST_OPENED or any(_holds_array(file, settings) for file in arrays):
        version = 2
    by_lines = b"\n" in (settings.separator or b"")
    unopened = 10 * MOST_OPENED if by_lines and not files[0].is_slow else MOST_OPENED
    for file in files:
        format = FORMATS[settings.format] if settings.format else named_kind(file)[0] or TEXT
        if format.reader == "csv":
            version = max(version, 1 if settings.format else 2)
            may_differ = format.name != "csv"
        elif format is TEXT:
            may_differ = by_lines
        else:
            continue
        if file.size is None:  # Work on a pipe is never resumed.
            continue
        if unopened and (may_differ or not file.is_slow):
            unopened -= 1
            may_differ = _differs_from_2(file, settings)
        if may_differ:
            version = 3
    return version


@lru_cache(MOST_OPENED)
def _holds_array(file: File, settings: Settings) -> bool:
    with open_content(file, settings) as content:
        return content.format is JSON_ARRAY


@lru_cache(MOST_OPENED)
def _differs_from_2(file: File, settings: Settings) -> bool:
    with open_content(file, settings) as content:
        if content.why_not_text(settings):
            return False
        if content.format.reader == "csv":
            from bytemill.corpus.readers.csv import may_be_unquoted  # loads pyarrow

            return may_be_unquoted(content, settings)
        if content.format is TEXT and not settings.separator:
            refuse_unparted(file, np.frombuffer(content.stream.peek(1 << 16), np.uint8), settings)
        return content.format is TEXT and separator_in(content, settings) != settings.separator
