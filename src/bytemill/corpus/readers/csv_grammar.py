"""Which rows of CSV have their quotes in order.

pyarrow takes any quote without complaint, so a stray one would join rows or drop characters in silence.
Python's csv module is strict, but reads 111 MB/s where pyarrow behind this check reads 137 (one core, rows of
1.6 kB). It also holds the GIL meanwhile, and cannot tell an empty text in quotes from a blank row.
"""

import regex

_OPEN_QUOTE = rb'"[^"]*+(?:""[^"]*+)*+'
_LINE_END = rb"(?:\r\n|\n|\r(?!\Z))"  # a CR that ends the window may be half of a CRLF


class Grammar:
    def __init__(self, delimiter: str) -> None:
        cell = rb'(?:%b"|(?!")[^%b\r\n]*+)' % (_OPEN_QUOTE, delimiter.encode())
        leading_cells = rb"(?:%b[%b])*+" % (cell, delimiter.encode())
        self.row = regex.compile(leading_cells + cell + _LINE_END)
        self.rows = regex.compile(rb"(?:%b)*+" % self.row.pattern)
        self.unfinished_row = regex.compile(rb"%b(?:%b\r?|%b)" % (leading_cells, cell, _OPEN_QUOTE))
