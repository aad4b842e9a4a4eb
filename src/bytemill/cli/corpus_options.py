"""The options of every command that reads a corpus, or shares out work on one."""

import logging
import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, cast

import typer

from bytemill.cli.output import note
from bytemill.cli.progress import quantity
from bytemill.errors import Error, for_command
from bytemill.support import sizes

if TYPE_CHECKING:
    from bytemill.corpus import Corpus, settings


def _if_given(context: typer.Context, field: str) -> str | None:
    """A CSV file that lacks the column is an error only if the column was asked for."""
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
        "--field", callback=_if_given, help="The field or column that holds the text; a.b is a nested one."
    ),
]
OnError = Annotated[
    str, typer.Option("--on-error", metavar="raise|skip", help="Stop at a bad record, or log and skip it.")
]
Encoding = Annotated[str | None, typer.Option("--encoding", help="The files' encoding, if it is not UTF-8.")]
InputFormat = Annotated[
    str | None,
    typer.Option(
        "--input-format",
        metavar="text|jsonl|csv|tsv|parquet|arrow",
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

_MOST_NAMED = 6
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", "0": "\0", "\\": "\\"}


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        for argument in record.args or ():
            if isinstance(argument, Error):
                message = message.replace(str(argument), for_command(argument))
        note("warning: " * (record.levelno >= logging.WARNING) + message)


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

    def open(self, paths: list[str]) -> "Corpus":
        """Find the files, say what they are, and have skipped records logged on standard error."""
        from bytemill.corpus import Corpus

        show_log()
        corpus = Corpus(
            paths,
            separator=self.separator
            and re.sub(r"\\([nrt0\\])", lambda escape: _ESCAPES[escape[1]], self.separator),
            field=self.field,
            on_error=cast("settings.OnError", self.on_error),
            encoding=self.encoding,
            format=cast("settings.Format | None", self.input_format),
        )
        kinds = corpus.describe()
        note(f"reading {kinds}" + ("" if corpus.size is None else f", {quantity(corpus.size)}"))
        if corpus.left_out:
            names = ", ".join(file.name for file in corpus.left_out[:_MOST_NAMED])
            more = len(corpus.left_out) - _MOST_NAMED
            reasons = ["the dataset's bookkeeping"] * (not corpus.own_output.issuperset(corpus.left_out))
            reasons += ["bytemill's own output"] * bool(corpus.own_output)
            note(f"left out as {' or '.join(reasons)}: {names}" + f" and {more:,} more" * (more > 0))
        if self.separator and not re.search("text|stream|other", kinds):
            note("warning: --separator splits only text files, and there are none")
        if self.field not in (None, "text") and not re.search(
            "JSON|CSV|TSV|Parquet|Arrow|stream|other", kinds
        ):
            note("warning: --field does not apply to text files; if these hold records, set --input-format")
        return corpus


def report_skipped(count: int) -> None:
    if count:
        note(f"warning: skipped {count:,} bad record{'s' * (count > 1)}")
