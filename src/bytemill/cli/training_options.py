"""The options that `train` and `tally` share."""

from dataclasses import dataclass
from itertools import groupby
from typing import TYPE_CHECKING, Annotated, Any

import typer

from bytemill.cli.corpus_options import ReadingOptions, Threads, UnitSize, byte_count, show_log
from bytemill.cli.output import note
from bytemill.support.sizes import vocabulary_size

if TYPE_CHECKING:
    from bytemill import Corpus, Tally

SOURCES = typer.Argument(
    metavar="CORPUS...", help="Files, folders, globs, URLs or tallies; - is standard input."
)
Sources = Annotated[list[str], SOURCES]


@dataclass(frozen=True)
class TallyOptions:
    """How the sources are counted."""

    model: Annotated[
        str, typer.Option(metavar="bpe|sentencepiece|unigram|wordpiece", help="The kind of tokenizer.")
    ] = "bpe"
    like: Annotated[
        str | None,
        typer.Option(
            metavar="TOKENIZER", help="Keep this tokenizer's pipeline, special tokens and template."
        ),
    ] = None
    superwords: Annotated[
        str | None, typer.Option(metavar="N", help="Let the last N merges join words, as in SuperBPE.")
    ] = None
    special: Annotated[
        list[str] | None, typer.Option(metavar="TOKEN", help="A special token. Repeat it for more.")
    ] = None
    pattern: Annotated[
        str | None,
        typer.Option(
            help="gpt2, gpt4, o200k, llama3, qwen2, nanochat, or a regex. [default: the tally's, or gpt4]"
        ),
    ] = None
    weight: Annotated[
        list[float] | None,
        typer.Option(metavar="W", help="What a source counts for. Give one for each, in order."),
    ] = None
    temperature: Annotated[
        float | None,
        typer.Option(metavar="T", help="Give each source a share by its size to the power 1/T."),
    ] = None
    extend: Annotated[
        str | None, typer.Option(metavar="TOKENIZER", help="Start from this tokenizer, and keep its ids.")
    ] = None
    memory: Annotated[
        str | None,
        typer.Option(
            metavar="SIZE",
            help="The most memory. If given, train prunes or samples to fit. [default: 3/4 of what is free]",
        ),
    ] = None
    checkpoint: Annotated[
        str | None,
        typer.Option(metavar="DIR", help="Keep finished work here, so that the same command resumes."),
    ] = None
    unit_size: UnitSize = None
    threads: Threads = None

    @property
    def weighs_sources(self) -> bool:
        return bool(self.weight) or self.temperature is not None

    def keywords(self) -> dict[str, Any]:
        """Returns the options as `train` and `tally` take them."""
        return {
            "pattern": self.pattern,
            "special_tokens": self.special or (),
            "weights": self.weight or None,
            "temperature": self.temperature,
            "extend": self.extend,
            "like": self.like,
            "model": self.model,
            "superwords": vocabulary_size("--superwords", self.superwords) if self.superwords else 0,
            "memory": byte_count("--memory", self.memory),
            "checkpoint": self.checkpoint,
            "unit_size": byte_count("--unit-size", self.unit_size),
            "threads": self.threads,
        }


def open_sources(paths: list[str], apart: bool, reading: ReadingOptions) -> "list[Corpus | Tally]":
    """Open each path as a tally or a corpus. Unless they are kept `apart`, neighbouring texts are one."""
    from bytemill.storage.record import is_tally
    from bytemill.training import Tally

    show_log()
    groups: list[list[str] | Tally] = []
    for tallies, neighbours in groupby(paths, is_tally):
        group = list(neighbours)
        if tallies:
            groups += map(Tally, group)
        else:
            groups += [[path] for path in group] if apart else [group]
    corpora = iter(reading.open_each([group for group in groups if isinstance(group, list)]))
    sources = [next(corpora) if isinstance(group, list) else group for group in groups]
    if count := sum(isinstance(source, Tally) for source in sources):
        note(f"reading {count:,} {'tally' if count == 1 else 'tallies'}")
    return sources
