"""Columns of text in Arrow's memory, as batches. The readers of Parquet, Arrow and CSV share this."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from bytemill.corpus.batch import BadRecord, Batch, Offsets
from bytemill.corpus.kept import Kept, kept_of_table
from bytemill.corpus.opening.content import Content
from bytemill.corpus.readers.chat_columns import chat_columns, chat_documents
from bytemill.corpus.settings import Settings
from bytemill.errors import Error
from bytemill.storage.temporary import temporary_folder
from bytemill.support.columns import column_of
from bytemill.support.fields import missing_field, names_in

# The types whose buffers are read as they are, and the type of their offsets.
_WIDTHS: dict[int, type[np.int32 | np.int64]] = {
    pa.string().id: np.int32,
    pa.binary().id: np.int32,
    pa.large_string().id: np.int64,
    pa.large_binary().id: np.int64,
}
_OTHER_TEXT = (pa.string_view().id, pa.binary_view().id, pa.null().id)

# Documents as an array, the cause for those of its nulls that were not nulls in the file, and kept fields.
_Documents = tuple[Any, dict[int, str], Kept | None]
# With them, the row that they start at, and the bytes on disk that they account for.
Chunk = tuple[_Documents, int, int]


def holds_text(kind: Any) -> bool:
    """Returns whether a type is one of strings. A column that has nothing but nulls is given no other."""
    return (kind.value_type if pa.types.is_dictionary(kind) else kind).id in (*_WIDTHS, *_OTHER_TEXT)


def array_batches(array: Any, size: int) -> Iterator[tuple[Batch, int]]:
    """Yields an array of text in batches of about `size` bytes, nulls too, each with its first row."""
    if (rows := len(array)) == 0:
        return
    width = _WIDTHS.get(array.type.id)
    if width is None:
        array, width = array.cast(pa.large_binary()), np.int64
    _, offsets, values = array.buffers()
    bounds = np.frombuffer(offsets, width, array.offset + rows + 1)[array.offset :].astype(np.int64)
    data = np.frombuffer(values or b"", np.uint8)
    first = 0
    while first < rows:
        limit = int(bounds[first]) + size
        stop = rows if bounds[-1] <= limit else max(first + 1, int(bounds.searchsorted(limit, "right")) - 1)
        yield Batch(data, bounds[first:stop], bounds[first + 1 : stop + 1], counts=(stop - first,)), first
        first = stop


def validate(array: Any) -> None:
    """Checks what `array_batches` would trust: offsets and a dictionary's indices. It checks no UTF-8."""
    if width := _WIDTHS.get(array.type.id):
        array = array.view(pa.binary() if width is np.int32 else pa.large_binary())
    array.validate(full=True)


def nulls(array: Any) -> Any:
    """Returns a mask of the rows that are null, or None if there are none."""
    if array.null_count == 0 and not pa.types.is_dictionary(array.type):
        return None
    return array.is_null().to_numpy(zero_copy_only=False)


def read_table(
    content: Content, settings: Settings, size: int, chunks: Callable[[ExitStack], Iterator[Chunk]]
) -> Iterator[Batch]:
    """Yields the batches of a table. `chunks` reads it, and leaves on the stack what has to be closed."""
    name, null = content.file.name, f"the field {settings.field!r} is null, not a string"
    try:
        with ExitStack() as stack:
            for (array, causes, kept), row, progress in chunks(stack):
                absent = nulls(array)
                for batch, first in array_batches(array, 2 * size):
                    batch.blame = partial(blame_row, name, "not valid UTF-8", batch.ends, row + first, None)
                    batch.progress, progress = progress, 0
                    batch.kept = None if kept is None else kept[first : first + len(batch)]
                    if absent is not None:
                        own = absent[first : first + len(batch)]
                        batch.skipped = tuple(
                            settings.reject(
                                BadRecord(name, f"row {row + index + 1}", causes.get(index, null))
                            )
                            for index in first + np.flatnonzero(own)
                        )
                        batch = batch.only(~own)
                    yield batch
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise Error(f"{name}: truncated or damaged {content.format.title} data: {error}") from error


def blame_row(
    name: str, cause: str, ends: Offsets, first: int, rows: Offsets | None, position: int
) -> BadRecord:
    """Names the row at `position`. The documents have the `rows` after `first`, by default the next."""
    index = np.searchsorted(ends, position, "right")
    return BadRecord(name, f"row {first + (index if rows is None else rows[index]) + 1}", cause)


def native_file(content: Content, stack: ExitStack) -> Any:
    """Opens the file for Arrow to seek in without Python. It is copied unless it lies plain on a disk."""
    if (path := content.plain_path) is None:
        path = str(stack.enter_context(temporary_folder()) / "table")
        with open(path, "wb") as copy:
            shutil.copyfileobj(content.stream, copy, 1 << 20)
    return stack.enter_context(pa.OSFile(path))


def choose_columns(
    schema: Any, settings: Settings, content: Content
) -> tuple[list[str], Callable[[Any], _Documents]]:
    """Returns the columns to read, and what makes documents of a record batch."""
    file = content.file.name
    columns = chat_columns(schema, settings, file)
    present = [name for name in names_in(settings.field) if _has(schema, name)]
    names = [] if columns else present or [settings.field]
    for name in names:
        if fault := _fault_of(schema, name):
            raise Error(f"{file}: {fault}")

    def documents(records: Any) -> _Documents:
        kept = kept_of_table(records, settings.keep, file) if settings.keep else None
        if columns:
            return *chat_documents(records.select(columns), settings), kept
        return _first_text([column_of(records, name) for name in names]), {}, kept

    wanted = dict.fromkeys([*columns, *names, *(name for name in settings.keep if _has(schema, name))])
    # A struct that is read whole has its parts.
    parts = [name for name in wanted if name not in schema.names]
    covered = {part for part in parts for name in wanted if part.startswith(f"{name}.")}
    return [name for name in wanted if name not in covered], documents


def _path(schema: Any, field: str) -> Iterator[tuple[str, list[str], Any]]:
    """Yields each key of a field, the names among which it is sought, and its type if it is there."""
    kind = pa.struct(schema)
    for key in [field] if field in schema.names else field.split("."):
        names = [child.name for child in kind] if kind is not None and pa.types.is_struct(kind) else []
        kind = kind.field(names.index(key)).type if key in names else None
        yield key, names, kind


def _has(schema: Any, field: str) -> bool:
    return all(key in names for key, names, _ in _path(schema, field))


def _fault_of(schema: Any, field: str) -> str | None:
    """Returns why a field cannot be read as the text."""
    for depth, (key, names, kind) in enumerate(_path(schema, field)):
        if kind is None:
            return missing_field(field.split("."), depth, names)
        if names.count(key) > 1:
            return f"several columns are named {key!r}"
    return None if holds_text(kind) else f"the field {field!r} holds {kind}, not strings"


def _first_text(arrays: list[Any]) -> Any:
    """Returns each row's first text that is not null."""
    if len(arrays) == 1:
        return arrays[0]
    import pyarrow.compute

    for array in arrays:
        validate(array)
    return pyarrow.compute.coalesce(*(array.cast(pa.large_binary()) for array in arrays))
