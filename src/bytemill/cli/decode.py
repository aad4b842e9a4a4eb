"""bytemill decode"""

import sys
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from itertools import chain
from pathlib import Path
from typing import Annotated

import typer

import bytemill
from bytemill.cli import tokenizer_options
from bytemill.cli.output import Overwrite, counted, note
from bytemill.decoding import stored
from bytemill.decoding.items import files_behind, open_items, shards_of
from bytemill.decoding.text import Ids, Stretch, text_of
from bytemill.errors import Error
from bytemill.formats.sources import local_files
from bytemill.storage.guard import output_file
from bytemill.support.platform import expand_wildcards
from bytemill.tokenizer.display import text_for_terminal


def decode(
    tokenizer: tokenizer_options.TokenizerOrKept = None,
    items: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[IDS|PATH]...",
            help="Ids, or shards, folders of shards and text files of ids. Without any, standard input.",
        ),
    ] = None,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="Where to write; - is standard output.")
    ] = Path("-"),
    skip_special: Annotated[bool, typer.Option("--skip-special", help="Leave special tokens out.")] = False,
    dtype: Annotated[
        str | None,
        typer.Option(
            metavar="uint16|uint32",
            help="The type of an id in a bare shard without a manifest. [default: the narrowest that fits]",
        ),
    ] = None,
    pattern: tokenizer_options.Pattern = None,
    any_tokenizer: tokenizer_options.AnyTokenizer = False,
    documents: Annotated[
        list[str] | None,
        typer.Option(
            "--document",
            metavar="N,A:B",
            help="Only these documents of a folder, from 0. A:B stops before B.",
        ),
    ] = None,
    sample: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Only this many documents of a folder, at random.")
    ] = None,
    seed: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="Decides the sample. [default: 0]")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Turn ids, or shards, back into text.

    A chosen or sampled document is followed by a line break, and standard error says where it came from.
    """
    items = expand_wildcards(items or ["-"])
    if documents and sample:
        raise Error("give --document or --sample, not both")
    if seed is not None and not sample:
        raise Error("--seed needs --sample")
    if tokenizer is None and (pattern is not None or any_tokenizer):
        raise Error("--pattern and --any-tokenizer need --tokenizer")
    given = None if tokenizer is None else bytemill.load(tokenizer, pattern=pattern)
    sources: Iterable[Ids] = open_items(items, given, dtype, any_tokenizer)
    if chosen := bool(documents or sample):
        sources = _documents(items, next(iter(sources)), documents or [], sample, seed or 0)
    inputs = chain(files_behind(items), local_files(tokenizer) if tokenizer else ())
    target = None if str(output) == "-" else output_file(output, inputs, overwrite=overwrite, kind="text")
    with target.writing() if target else nullcontext(sys.stdout.buffer) as file:
        for source in sources:
            text = text_of(source, skip_special)
            file.writelines(text_for_terminal(text) if file.isatty() else text)
            if chosen or file.isatty():
                file.write(b"\n")
            file.flush()


def _documents(
    items: list[str], whole: Ids, lists: list[str], sample: int | None, seed: int
) -> Iterator[Ids]:
    """Yields each chosen document, and says where it came from."""
    shards, only = shards_of(items[0]) if whole.label else (None, None)
    if len(items) > 1 or shards is None or only is not None:
        raise Error("--document and --sample need one folder of shards")
    numbers = (
        stored.sampled_documents(shards, sample, seed) if sample else stored.listed_documents(shards, lists)
    )
    for number in numbers:
        ids = shards[number]
        note(f"document {number}, {counted(len(ids), 'token')}: {stored.origin_of(shards, number)}")
        yield whole._replace(stretches=[Stretch(ids)])
