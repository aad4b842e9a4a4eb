"""`tally`: from documents to a file of their pieces' counts."""

import os
from collections.abc import Iterable, Sequence
from itertools import chain

from bytemill.formats.sources import local_files
from bytemill.jobs.runner import Placement
from bytemill.storage.guard import output_file
from bytemill.storage.places import locate
from bytemill.storage.record import is_tally
from bytemill.support.progress import Progress, silent
from bytemill.training.budget import Budget
from bytemill.training.recipes import origin_of
from bytemill.training.tallies.file import Tally, write_blocks
from bytemill.training.tallies.sources import Sources, inputs_of, listed, without_output
from bytemill.training.tallies.total import Total


def tally(
    documents: Sources,
    output: str | os.PathLike[str],
    *,
    pattern: str | None = None,
    special_tokens: Iterable[str] = (),
    weights: Sequence[float] | None = None,
    temperature: float | None = None,
    extend: object = None,
    like: object = None,
    model: str = "bpe",
    superwords: int = 0,
    memory: int | str | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    unit_size: int | None = None,
    threads: int | None = None,
    rank: int | None = None,
    world_size: int | None = None,
    ray: str | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Tally | None:
    """Count the pieces of `documents`, or add up tallies, and save the result as the file `output`.

    The options are those of `train`, but any `superwords` above 0 serves for every number of them. An earlier
    tally is replaced, but another file only with `overwrite`.
    Returns None only to a rank that finishes before the others.
    """
    sources, budget, path = listed(documents), Budget.of(memory), locate(output)
    splitting = origin_of(
        sources,
        pattern=pattern,
        special_tokens=special_tokens,
        extend=extend,
        like=like,
        model=model,
        superwords=bool(superwords),
    ).splitting
    placement = Placement(rank, world_size, ray)
    folder = None if checkpoint is None else locate(checkpoint)
    if in_parts := folder is None and placement != Placement():
        folder = path.parent / f"{path.name}.parts"
    sources = without_output(without_output(sources, folder), path if is_tally(path) else None)
    inputs = chain(inputs_of(sources), local_files(extend), local_files(like))
    # A tally may appear at the output during the work, since each rank that finishes last writes it.
    replace_own = not path.exists() or is_tally(path)
    target = output_file(path, inputs, overwrite=overwrite, replace_own=replace_own, urls=True)
    total = Total(sources, weights, splitting, budget, threads, progress, temperature=temperature)
    # With several ranks the parts stay, since another rank may still be adding them up.
    with total.counted(
        folder, unit_size, placement, temporary=in_parts and (world_size or 1) == 1
    ) as streams:
        if streams is None:
            return None
        with target.writing(mark=False) as file:
            write_blocks(file, total.header, streams[0], "zstd")
    return Tally(path)
