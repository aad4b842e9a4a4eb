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
    special: training_options.Special = None,
    pattern: training_options.Pattern = None,
    weight: training_options.Weight = None,
    extend: training_options.Extend = None,
    memory: training_options.Memory = None,
    checkpoint: training_options.Checkpoint = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace a file that is no tally.")] = False,
    *,
    reading: corpus_options.ReadingOptions,
    threads: corpus_options.Threads = None,
    rank: corpus_options.Rank = None,
    world_size: corpus_options.WorldSize = None,
    ray: corpus_options.Ray = None,
    unit_size: corpus_options.UnitSize = None,
) -> None:
    """Count the pieces of a corpus, or add up tallies, to train on as often as you like."""
    from bytemill.training import tallier
    from bytemill.training.bpe.origins import DEFAULT_PATTERN

    sources = training_options.open_sources(paths, bool(weight), reading.open_each)
    with show_progress() as progress:
        saved = tallier.tally(
            sources,
            output,
            pattern=DEFAULT_PATTERN if pattern is None else pattern,
            special_tokens=special or (),
            weights=weight or None,
            extend=extend,
            memory=corpus_options.byte_count("--memory", memory),
            checkpoint=checkpoint,
            unit_size=corpus_options.byte_count("--unit-size", unit_size),
            threads=threads,
            rank=rank,
            world_size=world_size,
            ray=ray,
            overwrite=overwrite,
            progress=progress,
        )
    if saved is None:
        note(f"rank {rank} has done its share; the last rank to finish writes the tally")
    else:
        result(f"{saved.path}: {quantity(saved.path.stat().st_size)}")
