"""bytemill tally"""

from typing import Annotated

import typer

from bytemill.cli import corpus_options, training_options
from bytemill.cli.output import note, result
from bytemill.cli.progress import quantity, show_progress


def tally(
    paths: training_options.Sources,
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="FILE", help="The Arrow file or URL to write.")
    ],
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace a file that is no tally.")] = False,
    *,
    counting: training_options.TallyOptions,
    reading: corpus_options.ReadingOptions,
    rank: corpus_options.Rank = None,
    world_size: corpus_options.WorldSize = None,
    ray: corpus_options.Ray = None,
) -> None:
    """Count the pieces of a corpus, or add up tallies, to train on as often as you like."""
    from bytemill.training import tallier

    sources = training_options.open_sources(paths, counting.weighs_sources, reading)
    with show_progress() as progress:
        saved = tallier.tally(
            sources,
            output,
            rank=rank,
            world_size=world_size,
            ray=ray,
            overwrite=overwrite,
            progress=progress,
            **counting.keywords(),
        )
    if saved is None:
        note(f"rank {rank} has done its share; the last rank to finish writes the tally")
    else:
        result(f"{saved.path}: {quantity(saved.path.stat().st_size)}")
