"""bytemill pack"""

from typing import Annotated, Any, cast

import typer

from bytemill.cli import corpus_options, shard_options
from bytemill.cli.output import note, result
from bytemill.cli.progress import show_progress


def pack(
    source: Annotated[str, typer.Argument(metavar="DIR", help="What encode wrote, or a split of a mix.")],
    output: shard_options.Output,
    length: Annotated[int, typer.Option(metavar="N", help="The tokens in a row.")],
    seed: Annotated[int, typer.Option(min=0, max=2**63 - 1, metavar="N", help="Decides the shuffle.")] = 0,
    too_long: Annotated[
        str,
        typer.Option(
            metavar="cut|drop", help="A chat longer than a row is cut after a whole turn, or dropped."
        ),
    ] = "cut",
    parquet: Annotated[
        bool, typer.Option("--parquet", help="Also write the rows as Parquet, for TRL.")
    ] = False,
    overwrite: shard_options.Overwrite = False,
    threads: corpus_options.Threads = None,
    rank: corpus_options.Rank = None,
    world_size: corpus_options.WorldSize = None,
    ray: corpus_options.Ray = None,
) -> None:
    """Shuffle encoded documents, and pack them into rows of one length."""
    from bytemill.shards import pack_shards

    corpus_options.show_log()
    with show_progress() as progress:
        manifest = pack_shards(
            source,
            output,
            length=length,
            seed=seed,
            too_long=cast(Any, too_long),
            parquet=parquet,
            overwrite=overwrite,
            threads=threads,
            rank=rank,
            world_size=world_size,
            ray=ray,
            progress=progress,
        )
    if manifest is None:
        note(f"rank {rank} has done its share; the last rank to finish writes the manifest")
    else:
        result(shard_options.summary(output, manifest))
