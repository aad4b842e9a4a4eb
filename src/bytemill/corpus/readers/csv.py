"""CSV and TSV: a document in one cell of each row. pyarrow parses the rows, once their quotes are checked."""

from collections.abc import Iterator
from functools import partial, reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from bytemill.corpus.batch import BATCH_SIZE, BadRecord, Batch, empty_batch, invalid_documents, pack
from bytemill.corpus.kept import kept_of_cells
from bytemill.corpus.opening.content import Content
from bytemill.corpus.opening.windows import Slider
from bytemill.corpus.readers.csv_grammar import Grammar
from bytemill.corpus.readers.csv_header import Header, find_header
from bytemill.corpus.readers.tables import array_batches, blame_row
from bytemill.corpus.readers.tsv_quoting import Quoting, judge_quoting
from bytemill.corpus.settings import AS_TEXT, Settings
from bytemill.errors import Error, option
from bytemill.storage.listing import Part
from bytemill.support.arrow_files import arrow_copy
from bytemill.support.fields import missing_field

_LONGEST_ROW = 1 << 29
_STATED = {"tsv-quoted": Quoting.QUOTED, "tsv-unquoted": Quoting.UNQUOTED}
_AS_QUOTED, _AS_UNQUOTED = (option("format", name, flag="--input-format") for name in _STATED)


def read(content: Content, part: Part, settings: Settings, size: int) -> Iterator[Batch]:
    name, header = part.file.name, _header(content, settings)
    if not header.names:
        return
    [column] = header.columns(settings.field)
    kept_columns = [next(iter(header.columns(field)), None) for field in settings.keep]
    rows_read = header.row
    for text, quoted, progress, fault in _whole_rows(content, header, settings, size):
        # pyarrow cannot report a row of the wrong width unless it is UTF-8. Latin-1 can carry any bytes.
        valid = not invalid_documents(pack([text]))
        table, ragged = _parse(text if valid else text.decode("latin-1").encode(), header, name, quoted)
        rows = np.delete(np.arange(len(table) + len(ragged)), np.array(list(ragged), np.int64))
        filled = reduce(np.logical_or, (column.is_valid().to_numpy() for column in table.columns))
        bad = np.array([row for row, cause in ragged.items() if cause], np.int64)
        skipped = tuple(
            settings.reject(BadRecord(name, f"row {rows_read + row + 1}", ragged[row])) for row in bad
        )
        kept = rows[filled]
        records = np.arange(len(kept)) + np.searchsorted(bad, kept)
        cells = _cells(table, column, filled, valid)
        fields = [None if index is None else _cells(table, index, filled, valid) for index in kept_columns]
        spelled = kept_of_cells(fields, len(cells)) if fields else None
        counted = 0
        for batch, first in array_batches(cells, 2 * size):
            chosen = slice(first, first + len(batch))
            batch.blame = partial(blame_row, name, settings.undecodable, batch.ends, rows_read, kept[chosen])
            batch.numbers = records[chosen] - counted
            batch.counts = (int(batch.numbers[-1]) + 1,)
            batch.kept = None if spelled is None else spelled[chosen]
            counted += batch.counts[0]
            yield batch
        yield empty_batch(progress=progress, skipped=skipped, records=len(kept) + len(bad) - counted)
        rows_read += len(table) + len(ragged)
        if fault:
            raise Error(f"{name}, row {rows_read + 1}: {fault}")


def _cells(table: Any, column: int, filled: Any, valid: bool) -> Any:
    """Returns the bytes of a column's cells in the rows that are filled."""
    cells = table.column(column).filter(pa.array(filled)).combine_chunks()
    if valid:
        return cells
    return pa.array([(cell or b"").decode().encode("latin-1") for cell in cells.to_pylist()], pa.binary())


def may_be_unquoted(content: Content, settings: Settings) -> bool:
    """Returns whether the file may turn out to be TSV whose quotes are part of its texts."""
    header = _header(content, settings)
    if not header.names or (quoting := _known_quoting(content, header, settings)) is Quoting.QUOTED:
        return False
    start = content.stream.peek(BATCH_SIZE)
    last = len(start) < BATCH_SIZE
    if quoting is Quoting.NO_QUOTES:
        quoting = judge_quoting(
            start + (b"\n" if last else b""), header.size, Grammar("\t"), len(header.names), last=last
        )
    return quoting in (Quoting.UNQUOTED, Quoting.AMBIGUOUS) or not (last or quoting is Quoting.QUOTED)


def _header(content: Content, settings: Settings) -> Header:
    """Returns the header, which has one column for the text unless the file is empty."""
    delimiters = ",;\t|" if content.format.name == "csv" else "\t"
    header = find_header(content.stream.first_lines()[: 1 << 16], delimiters, settings.field)
    columns = header.columns(settings.field)
    if header.names and not columns:
        fault = missing_field([settings.field], 0, header.names)
        raise Error(f"{content.file.name}: {fault}; to read the file as plain text, set {AS_TEXT}")
    if len(columns) > 1:
        raise Error(f"{content.file.name}: several columns are named {settings.field!r}")
    return header


def _known_quoting(content: Content, header: Header, settings: Settings) -> Quoting:
    """Returns what the format, the delimiter and the header say."""
    if content.format.name in _STATED:
        return _STATED[content.format.name]
    name = header.names[header.columns(settings.field)[0]].encode(errors="surrogateescape")
    if header.delimiter != "\t" or b'"%b"' % name in content.stream.head[: header.size + 3]:
        return Quoting.QUOTED
    return Quoting.NO_QUOTES


def _whole_rows(
    content: Content, header: Header, settings: Settings, size: int
) -> Iterator[tuple[bytes, bool, int, str | None]]:
    """Yields runs of rows: each with whether it is quoted, its progress, and any fault of the next row."""
    grammar, quoting = Grammar(header.delimiter), _known_quoting(content, header, settings)
    # Quoting is judged a window at a time, and must not depend on the size of the caller's batches.
    slider = Slider(content, BATCH_SIZE if quoting is Quoting.NO_QUOTES else size)
    keep, above = 0, header.size
    while True:
        window = slider.advance(keep)
        data = window.data.tobytes() + (b"\n" if window.last else b"")
        start = min(above, len(data))
        above -= start
        if quoting in (Quoting.NO_QUOTES, Quoting.UNPROVEN):
            found = judge_quoting(data, start, grammar, len(header.names), last=window.last)
            if found is Quoting.AMBIGUOUS or (found, quoting) == (Quoting.UNQUOTED, Quoting.UNPROVEN):
                raise Error(
                    f"{content.file.name}: it is unclear whether quotes enclose cells, or are part of the "
                    f"texts; set {_AS_QUOTED} if a spreadsheet or pandas wrote the file, or {_AS_UNQUOTED} "
                    "if each line is a row"
                )
            quoting = quoting if found is Quoting.NO_QUOTES else found
        fault = None
        if quoting is Quoting.UNQUOTED or data.find(b'"', start) < 0:
            end = max(start, data.rfind(b"\n") + 1, data.rfind(b"\r", 0, -1) + 1)
        else:
            end = grammar.rows.match(data, start, concurrent=True).end()  # type: ignore[union-attr]
            if end < len(data) and (window.last or not grammar.unfinished_row.fullmatch(data, end)):
                way_out = (
                    f"without quoting, set {_AS_UNQUOTED}"
                    if header.delimiter == "\t"
                    else f"as plain text, set {AS_TEXT}"
                )
                fault = (
                    "a quoted cell is not closed, or text follows its closing quote; a quote inside a cell "
                    f"is written twice (to read the file {way_out})"
                )
        keep = len(data) - end
        if keep > _LONGEST_ROW:
            fault = f"the row is longer than {_LONGEST_ROW >> 20} MiB; is a quote not closed?"
        yield data[start:end], quoting is not Quoting.UNQUOTED, window.progress, fault
        if window.last:
            return


def _parse(text: bytes, header: Header, name: str, quoted: bool) -> tuple[Any, dict[int, str]]:
    """Returns a table in which an empty cell is null unless it is quoted, and the rows that it leaves out.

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
                quote_char='"' if quoted else False,
                newlines_in_values=quoted,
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
