"""The options that `train` and `tally` share."""

from collections.abc import Callable
from itertools import groupby
from typing import TYPE_CHECKING, Annotated

import typer

from bytemill.cli.corpus_options import show_log
from bytemill.cli.output import note

if TYPE_CHECKING:
    from bytemill import Corpus, Tally

Sources = Annotated[
    list[str],
    typer.Argument(metavar="CORPUS...", help="Files, folders, globs, URLs or tallies; - is standard input."),
]
Pattern = Annotated[
    str | None,
    typer.Option(
        "--pattern",
        help="gpt2, gpt4, o200k, llama3, qwen2, nanochat, or a regex. [default: the tally's, or gpt4]",
    ),
]
Special = Annotated[
    list[str] | None, typer.Option("--special", metavar="TOKEN", help="A special token. Repeat it for more.")
]
Weight = Annotated[
    list[float] | None,
    typer.Option("--weight", metavar="W", help="What a source counts for. Give one for each, in order."),
]
Extend = Annotated[
    str | None,
    typer.Option("--extend", metavar="TOKENIZER", help="Start from this tokenizer, and keep its ids."),
]
Memory = Annotated[
    str | None,
    typer.Option(
        "--memory",
        metavar="SIZE",
        help="The most memory to use. If given, train prunes to fit. [default: 3/4 of what is free]",
    ),
]
Checkpoint = Annotated[
    str | None,
    typer.Option(
        "--checkpoint", metavar="DIR", help="Keep finished work here, so that the same command resumes."
    ),
]


def open_sources(
    paths: list[str], weighted: bool, open_corpora: Callable[[list[list[str]]], "list[Corpus]"]
) -> "list[Corpus | Tally]":
    """Open each path as a tally or a corpus. Without weights, neighbouring texts are one corpus."""
    from bytemill.storage.record import is_tally
    from bytemill.training import Tally

    show_log()
    groups: list[list[str] | Tally] = []
    for tallies, neighbours in groupby(paths, is_tally):
        group = list(neighbours)
        if tallies:
            groups += map(Tally, group)
        else:
            groups += [[path] for path in group] if weighted else [group]
    corpora = iter(open_corpora([group for group in groups if isinstance(group, list)]))
    sources = [next(corpora) if isinstance(group, list) else group for group in groups]
    if count := sum(isinstance(source, Tally) for source in sources):
        note(f"reading {count:,} {'tally' if count == 1 else 'tallies'}")
    return sources
