"""bytemill check"""

from pathlib import Path
from typing import Annotated

import typer

import bytemill
from bytemill.cli import shard_options, tokenizer_options
from bytemill.cli.progress import show_progress


def check(
    folders: Annotated[list[Path], typer.Argument(metavar="DIR...", help="What encode, mix or pack wrote.")],
    tokenizer: Annotated[
        str | None,
        typer.Option("--tokenizer", "-t", metavar="TOKENIZER", help="Check that this one wrote the shards."),
    ] = None,
    pattern: tokenizer_options.Pattern = None,
) -> None:
    """Check every file of an output against its manifest."""
    from bytemill.shards import check_shards
    from bytemill.shards.manifest import MANIFEST

    loaded = None if tokenizer is None else bytemill.load(tokenizer, pattern=pattern)
    for named in folders:
        named = named.parent if named.name == MANIFEST else named
        splits = [named / split for split in ("train", "validation") if (named / split).is_dir()]
        for folder in [named] if (named / MANIFEST).exists() else splits or [named]:
            with show_progress() as progress:
                manifest = check_shards(folder, loaded, progress=progress)
            print(f"{shard_options.summary(folder, manifest)}: ok")
