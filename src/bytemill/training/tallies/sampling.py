"""A sample of the pieces, for when they are sentences: nearly all occur once, so counts cannot choose.

Each piece draws a number u in (0, 1] from its own text and the seed, and is kept if count / u reaches a
threshold T. It then counts as T, if that is more. With T = 4, a quarter of the pieces that occur once are
kept and count four times, and all that occur four times stay as they are. So every pair's count is right on
average. Drawing pieces, and not documents, also works on a tally, and keeps all that is common.
"""

import logging
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np
import xxhash

from bytemill.errors import Error, option
from bytemill.training.budget import MB
from bytemill.training.tallies.blocks import Block, mapped, times
from bytemill.training.tallies.census import Census, Counts
from bytemill.training.tallies.pruning import Pruning

# Counts are multiplied by this, so that a whole number is a fine enough threshold.
_STEPS = 64


def sampled(sources: list[Counts], pruning: Pruning, seed: int) -> list[Counts]:
    """Returns all of the sources' pieces if they fit, or else the sample that fits a budget that was given.

    The sources are written in symbols already, which are fewer than their bytes.
    """
    budget = pruning.budget
    whole = [replace(counts, census=Census.of(counts.blocks), size=counts.text) for counts in sources]
    chosen, cells = whole, _cells(whole)
    if budget.planned_stage is not None and cells > (room := pruning.cells_in(budget.planned_stage)):
        censuses = [Census.of(map(partial(_by_priority, seed), counts.blocks)) for counts in sources]
        least = Census.sum(censuses).least_that_fits(room)
        weighted = partial(_weighted, seed, least)
        chosen = [
            Counts(mapped(weighted, counts.blocks), census, counts.unit * _STEPS, least, counts.text * _STEPS)
            for counts, census in zip(sources, censuses, strict=True)
        ]
        # A sample ends at the first piece that does not fit, so a huge one can leave it nearly empty.
        if _cells(chosen) < room // 4:
            raise Error(
                f"the documents are too long for a sample of them to fit in {budget.total / MB:,.0f} MB: "
                f"part them, as with {option('separator')}, or raise {option('memory')}"
            )
    if _cells(chosen) > pruning.cells_in(budget.stage):
        way_out = "" if budget.planned else f". With {option('memory')}, it uses a sample that fits"
        raise Error(pruning.why_it_does_not_fit(_cells(chosen)) + way_out)
    if chosen is not whole:
        share = f"{_cells(chosen) / cells:.1%} of the distinct text, drawn by {option('seed', seed)}"
        cause = f"to fit in {budget.total / MB:,.0f} MB, training uses a sample of {share}"
        logging.getLogger("bytemill").warning("%s", Error(cause))
    return chosen


def _cells(sources: list[Counts]) -> int:
    return sum(counts.cells for counts in sources)


def _by_priority(seed: int, block: Block) -> Block:
    """Puts count / u in the place of each count, cut to 8 bits so that the census stays small."""
    data, spans = block.data.data, pairwise(block.offsets.tolist())
    hashes = np.array([xxhash.xxh3_64_intdigest(data[start:end], seed) for start, end in spans], np.uint64)
    drawn = ((hashes >> np.uint64(11)) + np.uint64(1)) / 2**53
    fractions, exponents = np.frexp(np.minimum(times(_STEPS, block).counts / drawn, 2.0**63))
    return block._replace(counts=np.ldexp(np.floor(fractions * 256) / 256, exponents).astype(np.uint64))


def _weighted(seed: int, least: int, block: Block) -> Block:
    kept = _by_priority(seed, block).counts >= least
    return block._replace(counts=np.maximum(times(_STEPS, block).counts, np.uint64(least)) * kept)
