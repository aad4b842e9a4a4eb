"""The formats of a corpus's files, and how each is known. A new format is a reader and a row here."""

import codecs
import json
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from importlib import import_module
from typing import NamedTuple, cast

from bytemill.corpus.batch import Batch, Unparsed
from bytemill.storage.listing import File

_Read = Callable[..., Iterator[Batch | Unparsed]]


class Format(NamedTuple):
    name: str  # as the option `format` takes it
    title: str
    suffixes: tuple[str, ...]
    # The module of `corpus.readers` that has its `read`. Some load pyarrow, so it is imported late.
    reader: str
    mark: re.Pattern[bytes] | None = None  # the first bytes of a binary format
    splittable: bool = False  # whether work units can share a file
    holds_chats: bool = False

    @property
    def read(self) -> _Read:
        return cast(_Read, import_module(f"bytemill.corpus.readers.{self.reader}").read)


_PARQUET = re.compile(rb"PAR1[\x00-\x1f]")
_ARROW = re.compile(rb"ARROW1\x00\x00|\xff\xff\xff\xff..\x00\x00", re.DOTALL)
FORMATS = {
    format.name: format
    for format in (
        Format("text", "text", ("txt",), "text", splittable=True),
        Format(
            "jsonl", "JSON Lines", ("json", "jsonl", "ndjson"), "jsonl", splittable=True, holds_chats=True
        ),
        Format("csv", "CSV", ("csv",), "csv"),
        Format("tsv", "TSV", ("tsv",), "csv"),
        Format("tsv-quoted", "TSV", (), "csv"),
        Format("tsv-unquoted", "TSV", (), "csv"),
        Format("parquet", "Parquet", ("parquet",), "parquet", _PARQUET, splittable=True, holds_chats=True),
        Format("arrow", "Arrow", ("arrow", "feather"), "arrow", _ARROW, holds_chats=True),
    )
}
TEXT, JSON_LINES = FORMATS["text"], FORMATS["jsonl"]
# An array goes by the names of JSON Lines, and only its first bytes tell it from them.
JSON_ARRAY = JSON_LINES._replace(title="JSON", reader="json_arrays")

HEAD_SIZE = 8192
BY_SUFFIX = {suffix: format for format in FORMATS.values() for suffix in format.suffixes}
COMPRESSIONS = {"gz": "gzip", "zst": "zstd", "zstd": "zstd", "xz": "xz", "bz2": "bzip2"}
_SOURCE_SUFFIXES = frozenset(
    "bash c cc cjs cpp cs css cu cuh cxx dart ex go h hpp hs htm html ipynb j2 java jinja jl js jsx kt "  # noqa: SIM905
    "lua md mdx mjs php pl py pyi pyx r rb rs rst scala sh sql swift tex toml ts tsx vue yaml yml zig".split()
)
_ARRAY = re.compile(rb"\s*\[\s*(\{|\]|null\b)")
_ARRAY_OF_RECORDS = re.compile(rb'\s*\[\s*\{\s*"[^"]*"\s*:')
# JSON Lines whose first line happens to be an array.
_LINE_THEN_RECORD = re.compile(rb"\s*\[.*\]\s*\n\s*\{")


def suffixes(file: File) -> list[str]:
    """Returns ["jsonl", "gz"] for data/A.JSONL.gz."""
    return file.path.lower().rpartition("/")[2].split(".")[1:]


def named_kind(file: File) -> tuple[Format | None, str | None]:
    """Returns the format and the compression that a file's name claims."""
    _, dot, ending = file.path.rpartition("/")[2].partition(".")
    return _kind_of(dot + ending)


@lru_cache(1024)  # A folder may have millions of files, and few endings.
def _kind_of(ending: str) -> tuple[Format | None, str | None]:
    *_, inner, last = "", *ending.lower().split(".")
    compression = COMPRESSIONS.get(last)
    return BY_SUFFIX.get(inner if compression else last), compression


def is_named_as_records(file: File, format: str | None) -> bool:
    """Returns whether the option `format`, or else the file's name, says that it holds records."""
    return (FORMATS[format] if format else named_kind(file)[0]) not in (None, TEXT)


def is_source(file: File) -> bool:
    """Returns whether a file is named as source code, or as the documentation that goes with code."""
    return file.path.rpartition(".")[2].lower() in _SOURCE_SUFFIXES


def binary_format(head: bytes) -> Format | None:
    return next((format for format in FORMATS.values() if format.mark and format.mark.match(head)), None)


def text_format(head: bytes, claimed: Format | None, *, piped: bool) -> Format:
    """Returns the format of a file that starts with `head`, given what its name or the user claims."""
    text = head.removeprefix(codecs.BOM_UTF8)
    # Under a name, an array may be source code to be read as text. A pipe has no name to go by.
    if claimed is None and ((piped and _ARRAY_OF_RECORDS.match(text)) or _starts_with_record(head)):
        claimed = JSON_LINES
    if claimed is JSON_LINES and _ARRAY.match(text) and not _LINE_THEN_RECORD.match(text):
        return JSON_ARRAY
    return claimed or TEXT


def _starts_with_record(head: bytes) -> bool:
    line, newline, _ = head.removeprefix(codecs.BOM_UTF8).lstrip().partition(b"\n")
    if not newline and len(head) == HEAD_SIZE:
        return re.match(rb'\{\s*"[^"]*"\s*:', line) is not None
    try:
        return line.startswith(b"{") and bool(json.loads(line))
    except (ValueError, RecursionError):
        return False
