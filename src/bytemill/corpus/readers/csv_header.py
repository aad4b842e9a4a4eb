"""The header of a CSV or TSV file: its delimiter, and which column holds the text."""

import codecs
import csv
import io
import re
from dataclasses import dataclass

from bytemill.support.fields import names_in

# Excel reads, and some programs write, a first line that names the delimiter.
_DECLARED = re.compile(r'"?sep=([,;\t|])"?[\r\n]', re.IGNORECASE)


@dataclass(frozen=True)
class Header:
    delimiter: str
    names: tuple[str, ...]
    row: int  # from 1, as a spreadsheet counts; titles and blank rows may stand above it
    size: int  # the bytes up to its end, without a byte-order mark

    def columns(self, field: str) -> list[int]:
        """Returns the columns named `field`, or failing that, named so but for letter case and spaces."""
        return next(filter(None, map(self._named, names_in(field))), [])

    def _named(self, field: str) -> list[int]:
        exact = [index for index, name in enumerate(self.names) if name == field]
        loose = field.strip().casefold()
        return exact or [i for i, name in enumerate(self.names) if name.strip(' \t\xa0"').casefold() == loose]


def find_header(head: bytes, delimiters: str, field: str) -> Header:
    """Returns the header that has `field`, or else the one with the most columns."""
    text = head.removeprefix(codecs.BOM_UTF8).decode(errors="surrogateescape")
    declared = _DECLARED.match(text)
    delimiters = declared[1] if declared else delimiters
    headers = [_header(text, delimiter, field) for delimiter in delimiters]
    # Under the wrong delimiter a whole row is one cell, so a match among several columns counts for more.
    widest = max(headers, key=lambda header: (bool(header.columns(field)), len(header.names) > 1))
    return widest if widest.columns(field) else max(headers, key=lambda header: len(header.names))


def _header(text: str, delimiter: str, field: str) -> Header:
    """Returns the first row with two filled cells. One cell is a title, unless it names the only column."""
    source = io.StringIO(text, newline="")
    first = None
    after_gap = True
    for row, cells in enumerate(
        csv.reader((line.replace("\0", "?") for line in source), delimiter=delimiter)
    ):
        filled = sum(bool(cell.strip()) for cell in cells)
        size = len(text[: source.tell()].encode(errors="surrogateescape"))
        header = Header(delimiter, tuple(cells), row + 1, size)
        if filled > 1 or (after_gap and header.columns(field)):
            return header
        if filled and first is None:
            first = header
        after_gap = not filled or (row == 0 and bool(_DECLARED.match(text)))
    return first or Header(delimiter, (), 0, 0)
