"""bytemill pack"""

from typing import Annotated, Any, cast

import typer

from bytemill.cli import shard_options
from bytemill.cli.output import note, result
from bytemill.cli.progress import show_progress


def pack(
    source: Annotated[str, typer.Argument(metavar="DIR", help="What encode wrote, or a split of a mix.")],
    output: shard_options.Output,
    length: Annotated[int, typer.Option(metavar="N", help="The tokens in a row.")],
    seed: Annotated[int, typer.Option(min=0, max=2**63 - 1, metavar="N", help="Decides the shuffle.")] = 0,
    too_long: Annotated[
        str, typer.Option(metavar="cut|drop", help="What becomes of a chat that is longer than a row.")
    ] = "cut",
    parquet: Annotated[
        bool, typer.Option("--parquet", help="Also write the rows as Parquet, for TRL.")
    ] = False,
    overwrite: shard_options.Overwrite = False,
) -> None:
    """Shuffle encoded documents, and pack them into rows of one length."""
    from bytemill.shards import pack_shards

    with show_progress() as progress:
        manifest = pack_shards(
            source,
            output,
            length=length,
            seed=seed,
            too_long=cast(Any, too_long),
            parquet=parquet,
            overwrite=overwrite,
            progress=progress,
        )
    packing = manifest.packing
    assert packing
    if packing.cut:
        note(f"warning: cut {packing.cut:,} chat{'s' * (packing.cut > 1)} to {length:,} tokens")
    if packing.dropped:
        chats = f"{packing.dropped:,} chat{'s' * (packing.dropped > 1)}"
        why = ", which cutting would leave with nothing to train on" * (too_long == "cut")
        note(f"warning: dropped {chats} of over {length:,} tokens{why}")
    result(shard_options.summary(output, manifest))
