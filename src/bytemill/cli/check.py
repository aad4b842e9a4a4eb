"""bytemill check"""

from typing import Annotated

import typer

import bytemill
from bytemill.cli import corpus_options, shard_options, tokenizer_options
from bytemill.cli.output import result
from bytemill.cli.progress import show_progress
from bytemill.errors import Error
from bytemill.support.platform import expand_wildcards


def check(
    folders: Annotated[list[str], typer.Argument(metavar="DIR...", help="What encode, mix or pack wrote.")],
    tokenizer: Annotated[
        str | None,
        typer.Option("--tokenizer", "-t", metavar="TOKENIZER", help="Check that this one wrote the shards."),
    ] = None,
    pattern: tokenizer_options.Pattern = None,
) -> None:
    """Check every file of an output against its manifest."""
    from bytemill.shards.checking import check_shards, outputs_in
    from bytemill.storage.places import locate

    corpus_options.show_log()
    if tokenizer is None and pattern is not None:
        raise Error("--pattern needs --tokenizer")
    loaded = None if tokenizer is None else bytemill.load(tokenizer, pattern=pattern)
    for named in expand_wildcards(folders):
        for folder in outputs_in(locate(named)):
            with show_progress() as progress:
                manifest = check_shards(folder, loaded, progress=progress)
            result(f"{shard_options.summary(folder, manifest)}: ok")
