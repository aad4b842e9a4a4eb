"""Whether a TSV file quotes its cells.

Spreadsheets and pandas quote a cell that holds a tab, a line end or a quote. Many other programs quote
nothing, and then a text may start with a quote, and a later one end with one. Read as quoted, all the rows
from the one to the other would be a single cell.
"""

import re
from enum import Enum, auto

from bytemill.corpus.readers.csv_grammar import Grammar

_QUOTED_CELL = re.compile(rb'(?:^|(?<=\t))"((?:[^"]|"")*)"')


class Quoting(Enum):
    NO_QUOTES = auto()  # Both readings give the same.
    UNPROVEN = auto()  # Some cells are enclosed in quotes that they do not need, and are taken as quoted.
    QUOTED = auto()
    UNQUOTED = auto()
    AMBIGUOUS = auto()


def judge_quoting(data: bytes, position: int, grammar: Grammar, width: int, *, last: bool) -> Quoting:
    """Judges the rows from `position` on, under a header of `width` cells. The first proof decides."""
    verdict = Quoting.NO_QUOTES
    while (quote := data.find(b'"', position)) >= 0:
        newline = max(position, data.rfind(b"\n", position, quote) + 1)
        start = max(newline, data.rfind(b"\r", newline, quote) + 1)
        if not (row := grammar.row.match(data, start)):
            return Quoting.UNQUOTED if last or not grammar.unfinished_row.fullmatch(data, start) else verdict
        position = row.end()
        bare = _QUOTED_CELL.sub(b"", row[0])
        if b'"' in bare:  # A writer that quotes would have enclosed this cell.
            return Quoting.UNQUOTED
        lines = [line.split(b"\t") for line in row[0].splitlines() if line]
        fitting = sum(len(cells) == width for cells in lines)
        # No unquoted text is a lone quote, which is how a quoted one that ends with a newline would look.
        needs_quoting = any(b'""' in cell for cell in _QUOTED_CELL.findall(row[0])) or any(
            b'"' in cells for cells in lines
        )
        if bare.count(b"\t") + 1 != width:
            if fitting == len(lines):
                return Quoting.UNQUOTED
        elif 2 * fitting <= len(lines) or needs_quoting:
            return Quoting.QUOTED
        elif len(lines) == 1:
            verdict = Quoting.UNPROVEN if verdict is Quoting.NO_QUOTES else verdict
        # Lines that have the header's tabs, and numbers in the same columns, are rows of their own.
        elif width > 1 and len({tuple(map(bytes.isdigit, cells)) for cells in lines}) == 1:
            verdict = Quoting.UNQUOTED
        elif verdict is not Quoting.UNQUOTED:
            verdict = Quoting.AMBIGUOUS
    return verdict
