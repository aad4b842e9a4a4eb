"""The options of every command that reads a corpus, or shares out work on one."""

import logging
import re
from typing import TYPE_CHECKING, Annotated, cast

import typer

from bytemill.cli.progress import note, quantity
from bytemill.support import sizes

if TYPE_CHECKING:
    from bytemill.corpus import Corpus, settings

Paths = Annotated[
    list[str],
    typer.Argument(metavar="CORPUS...", help="Files, folders, globs or URLs; - is standard input."),
]
Separator = Annotated[
    str | None,
    typer.Option(
        "--separator", help=r"Split text files into documents here. \n, \r, \t, \0 and \\ are escapes."
    ),
]
Field = Annotated[
    str, typer.Option("--field", help="The field of a record that holds its text; a.b is a nested one.")
]
OnError = Annotated[
    str, typer.Option("--on-error", metavar="raise|skip", help="Stop at a bad record, or log and skip it.")
]
Encoding = Annotated[str | None, typer.Option("--encoding", help="The files' encoding, if it is not UTF-8.")]
InputFormat = Annotated[
    str | None,
    typer.Option(
        "--input-format",
        metavar="text|jsonl|parquet|arrow",
        help="Read every file as this, whatever its name and content suggest.",
    ),
]
Threads = Annotated[
    int | None, typer.Option("--threads", min=1, help="Threads to use. [default: one for each core]")
]
Rank = Annotated[int | None, typer.Option("--rank", help="Do only this process's share of the work, from 0.")]
WorldSize = Annotated[int | None, typer.Option("--world-size", help="How many ranks share the work.")]
Ray = Annotated[
    str | None, typer.Option("--ray", metavar="ADDRESS", help="Run on the Ray cluster at this address.")
]
UnitSize = Annotated[
    str | None,
    typer.Option(
        "--unit-size",
        metavar="SIZE",
        help="The input that makes one work unit. [default: from 32MiB to 1GiB, by the corpus's size]",
    ),
]

_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", "0": "\0", "\\": "\\"}


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note("warning: " * (record.levelno >= logging.WARNING) + record.getMessage())


_NOTES = _Notes()


def show_log() -> None:
    """Have what the library logs, such as skipped records, appear on standard error."""
    log = logging.getLogger("bytemill")
    log.addHandler(_NOTES)
    log.setLevel(logging.INFO)
    log.propagate = False


def byte_count(option: str, text: str | None) -> int | None:
    return None if text is None else sizes.byte_count(option, text)


def open_corpus(
    paths: list[str],
    separator: str | None,
    field: str,
    on_error: str,
    encoding: str | None,
    input_format: str | None = None,
) -> "Corpus":
    """Find the files, say what they are, and have skipped records logged on standard error."""
    from bytemill.corpus import Corpus

    show_log()
    corpus = Corpus(
        paths,
        separator=separator and re.sub(r"\\([nrt0\\])", lambda escape: _ESCAPES[escape[1]], separator),
        field=field,
        on_error=cast("settings.OnError", on_error),
        encoding=encoding,
        format=cast("settings.Format | None", input_format),
    )
    kinds = corpus.describe()
    note(f"reading {kinds}" + ("" if corpus.size is None else f", {quantity(corpus.size)}"))
    if separator and not re.search("text|stream|other", kinds):
        note("warning: --separator splits only text files, and there are none")
    if field != "text" and not re.search("JSON|Parquet|Arrow|stream|other", kinds):
        note("warning: --field does not apply to text files; if these hold records, set --input-format")
    return corpus


def report_skipped(count: int) -> None:
    if count:
        note(f"warning: skipped {count:,} bad record{'s' * (count > 1)}")
