"""The options of every command that reads a corpus, or shares out work on one."""

import logging
import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, cast

import typer

from bytemill.cli.output import counted, note
from bytemill.cli.progress import quantity
from bytemill.errors import Error, for_command
from bytemill.support import sizes

if TYPE_CHECKING:
    from bytemill.corpus import Corpus
    from bytemill.corpus.settings import OnError as OnErrorValue


def _if_given(context: typer.Context, field: str) -> str | None:
    """Returns None for the default, under which a record without the field may be a chat."""
    source = context.get_parameter_source("field")
    return None if source is None or source.name == "DEFAULT" else field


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
    str | None,
    typer.Option(
        "--field",
        callback=_if_given,
        help="The field or column that holds the text; a.b is a nested one, and of a,b the first "
        "that a record has counts. "
        "For chats, also a mapping such as prompt=question,completion=answer.",
    ),
]
Keep = Annotated[
    list[str] | None,
    typer.Option("--keep", metavar="FIELD,...", help="Store these fields of the records too; a.b is nested."),
]
OnError = Annotated[
    str, typer.Option("--on-error", metavar="raise|skip", help="Stop at a bad record, or log and skip it.")
]
Encoding = Annotated[str | None, typer.Option("--encoding", help="The files' encoding, if it is not UTF-8.")]
InputFormat = Annotated[
    str | None,
    typer.Option(
        "--input-format",
        metavar="FORMAT",
        help="Read every file as this, such as text, jsonl or csv, whatever its name and content suggest.",
    ),
]
Split = Annotated[
    str | None, typer.Option("--split", metavar="NAME|all", help="The split to read from a dataset's folder.")
]
Exclude = Annotated[
    list[str] | None,
    typer.Option(
        "--exclude", metavar="GLOB", help="Files or folders to leave out. It may be given several times."
    ),
]
Threads = Annotated[
    int | None, typer.Option("--threads", min=1, help="Threads to use. [default: one for each core]")
]
Device = Annotated[
    str, typer.Option("--device", metavar="cpu|cuda|cuda:N", help="Encode on the processor, or on a GPU.")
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

_MOST_NAMED = 6
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", "0": "\0", "\\": "\\"}


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        for argument in record.args or ():
            if isinstance(argument, Error):
                message = message.replace(str(argument), for_command(argument))
        note(f"warning: {message}" if record.levelno >= logging.WARNING else message)


_NOTES = _Notes()


def show_log() -> None:
    """Have what the library logs, such as skipped records, appear on standard error."""
    log = logging.getLogger("bytemill")
    log.addHandler(_NOTES)
    log.setLevel(logging.INFO)
    log.propagate = False


def byte_count(option: str, text: str | None) -> int | None:
    return None if text is None else sizes.byte_count(option, text)


@dataclass(frozen=True)
class ReadingOptions:
    """How a corpus is read."""

    separator: Separator = None
    field: Field = "text"
    on_error: OnError = "raise"
    encoding: Encoding = None
    input_format: InputFormat = None
    split: Split = None
    exclude: Exclude = None

    def open(self, paths: list[str]) -> "Corpus":
        return self.open_each([paths])[0]

    def open_each(self, groups: list[list[str]], *, apart: bool = False) -> "list[Corpus]":
        """Find each group's files, say what they are, and have skipped records logged on standard error."""
        from bytemill.corpus import Corpus
        from bytemill.corpus.formats import TEXT
        from bytemill.corpus.settings import Settings

        show_log()
        separator = self.separator and re.sub(
            r"\\([nrt0\\])", lambda escape: _ESCAPES[escape[1]], self.separator
        )
        on_error = cast("OnErrorValue", self.on_error)
        settings = Settings.of(separator, self.field, on_error, self.encoding, self.input_format)
        corpora = Corpus.several(groups, settings, self.split, self.exclude or (), apart=apart)
        for corpus in corpora:
            _describe(corpus)
        formats = (format for corpus in corpora for format in corpus.formats())
        if separator and corpora and not any(format in (TEXT, None) for format in formats):
            raise Error("--separator splits only text files, and there are none; leave it out")
        return corpora


def _describe(corpus: "Corpus") -> None:
    note(f"reading {corpus.describe()}" + ("" if corpus.size is None else f", {quantity(corpus.size)}"))
    for reason in dict.fromkeys(map(corpus.why_left_out, corpus.left_out)):
        names = [file.name for file in corpus.left_out if corpus.why_left_out(file) is reason]
        more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
        note(f"left out as {reason.value}: {', '.join(names[:_MOST_NAMED])}{more}")


def report_skipped(count: int) -> None:
    if count:
        note(f"warning: skipped {counted(count, 'bad record')}")
