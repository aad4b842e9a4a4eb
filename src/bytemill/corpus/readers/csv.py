"""CSV and TSV: a document in one cell of each row.

pyarrow parses the rows, but it takes any quote without complaint, so a stray one would join rows or
drop characters in silence. It is therefore given only whole rows whose quotes have been checked.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import regex

from bytemill._kernels import invalid_places
from bytemill.corpus.batch import BadRecord, Batch, Offsets, empty_batch
from bytemill.corpus.notices import Notices
from bytemill.corpus.opening.content import Content
from bytemill.corpus.opening.windows import Slider
from bytemill.corpus.readers.csv_header import Header
from bytemill.corpus.readers.tables import array_batches
from bytemill.corpus.scan import pack
from bytemill.corpus.settings import AS_TEXT, Settings
from bytemill.errors import Error
from bytemill.support.arrow_files import arrow_copy
from bytemill.support.fields import missing_field

_LONGEST_ROW = 1 << 29
_OPEN_QUOTE = rb'"[^"]*+(?:""[^"]*+)*+'
_LINE_END = rb"(?:\r\n|\n|\r(?!\Z))"  # a CR that ends the window may be half of a CRLF
_LINE = regex.compile(rb"([^\r\n]*+)" + _LINE_END)


def read_csv(content: Content, settings: Settings, size: int, notices: Notices) -> Iterator[Batch]:
    name, header = content.file.name, content.header
    assert header is not None
    if not header.names:
        return
    columns = header.columns(settings.field)
    if not columns:
        raise Error(f"{name}: {missing_field([settings.field], 0, header.names)}")
    if len(columns) > 1:
        raise Error(f"{name}: several columns are named {settings.field!r}")
    rows_read, records_read = header.row, 0
    for text, progress, fault in _whole_rows(content, header, size, notices):
        # pyarrow cannot report a row of the wrong width unless it is UTF-8. Latin-1 can carry any bytes.
        valid = not invalid_places(pack([text]))
        table, ragged = _parse(text if valid else text.decode("latin-1").encode(), header, name)
        rows = np.delete(np.arange(len(table) + len(ragged)), np.array(list(ragged), np.int64))
        filled = reduce(np.logical_or, (column.is_valid().to_numpy() for column in table.columns))
        bad = np.array([row for row, cause in ragged.items() if cause], np.int64)
        skipped = tuple(
            settings.reject(BadRecord(name, f"row {rows_read + row + 1}", ragged[row])) for row in bad
        )
        kept = rows[filled]
        records = records_read + np.arange(len(kept)) + np.searchsorted(bad, kept)
        records_read += len(kept) + len(bad)
        cells = table.column(columns[0]).filter(pa.array(filled)).combine_chunks()
        if not valid:
            originals = [(cell or b"").decode().encode("latin-1") for cell in cells.to_pylist()]
            cells = pa.array(originals, pa.binary())
        for batch, chosen in array_batches(cells, 2 * size):
            blame = partial(_blame, name, settings, batch.ends, rows_read + kept[chosen])
            yield replace(batch, blame=blame, records=records[chosen], records_read=records_read)
        yield replace(empty_batch(progress=progress, skipped=skipped), records_read=records_read)
        rows_read += len(table) + len(ragged)
        if fault:
            raise Error(f"{name}, row {rows_read + 1}: {fault}")


def _whole_rows(
    content: Content, header: Header, size: int, notices: Notices
) -> Iterator[tuple[bytes, int, str | None]]:
    """Runs of rows below the header, each with its progress, and what is wrong with the next row, if any."""
    delimiter = header.delimiter.encode()
    cell = rb'(?:%b"|(?!")[^%b\r\n]*+)' % (_OPEN_QUOTE, delimiter)
    leading_cells = rb"(?:%b[%b])*+" % (cell, delimiter)
    good_rows = regex.compile(rb"(?:%b%b%b)*+" % (leading_cells, cell, _LINE_END))
    unfinished_row = regex.compile(rb"%b(?:%b\r?|%b)" % (leading_cells, cell, _OPEN_QUOTE))
    slider = Slider(content, size)
    keep, above = 0, header.size
    while True:
        window = slider.advance(keep)
        data = window.data.tobytes() + b"\n" * window.last
        position = min(above, len(data))
        above -= position
        pieces, fault = [], None
        while match := good_rows.match(data, position, concurrent=True):
            pieces.append(match[0])
            position = match.end()
            if position == len(data) or (not window.last and unfinished_row.fullmatch(data, position)):
                break
            if delimiter != b"\t":
                fault = (
                    "a quoted cell is not closed, or text follows its closing quote; a quote inside a cell "
                    f"is written twice (to read the file as plain text, set {AS_TEXT})"
                )
                break
            # Many programs write TSV with no quoting at all.
            if not (line := _LINE.match(data, position)):
                break
            notices.warn("quotes", content.file.name, "has rows whose quotes enclose no cell; those are kept")
            cells = line[1].replace(b'"', b'""').split(b"\t")
            pieces.append(b'"' + b'"\t"'.join(cells) + b'"\n')
            position = line.end()
        keep = len(data) - position
        if keep > _LONGEST_ROW:
            fault = f"the row is longer than {_LONGEST_ROW >> 20} MiB; is a quote not closed?"
        yield b"".join(pieces), window.progress, fault
        if window.last:
            return


def _parse(text: bytes, header: Header, name: str) -> tuple[Any, dict[int, str]]:
    """A table in which an empty cell is null unless it is quoted, and the rows that it leaves out.

    Those have the wrong number of cells. Each is given by its index, with its fault, or "" if it is blank.
    """
    names = [str(index) for index in range(len(header.names))]
    ragged = {}

    def leave_out(row: Any) -> str:
        fault = f"the header has {row.expected_columns} cells, but this row has {row.actual_columns}"
        ragged[row.number - 2] = fault if row.text.strip(header.delimiter + " \t") else ""
        return "skip"

    # The added first row keeps pyarrow from dropping a byte-order mark that starts a cell.
    # pyarrow reads ahead on a thread even without use_threads, so it is not given Python's memory.
    data = arrow_copy(header.delimiter.join(names).encode() + b"\n", text)
    try:
        table = pyarrow.csv.read_csv(
            data,
            pyarrow.csv.ReadOptions(use_threads=False, block_size=len(data) + 1),
            pyarrow.csv.ParseOptions(
                delimiter=header.delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=leave_out,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.binary()),
                null_values=[""],
                strings_can_be_null=True,
                quoted_strings_can_be_null=False,
            ),
        )
    except pa.ArrowException as error:
        raise Error(f"{name}: damaged CSV data: {str(error)[:200]!r}") from error
    return table, ragged


def _blame(name: str, settings: Settings, ends: Offsets, rows: Offsets, position: int) -> BadRecord:
    return BadRecord(name, f"row {rows[np.searchsorted(ends, position, 'right')] + 1}", settings.undecodable)
