"""Finding a huge piece that only repeats itself, such as 50 MB of newlines.

Every merge doubles the length of such a piece's token, until tokens are as long as the piece. Loading it for
merging would take seconds and much memory, only to run into the limit on the length of the new tokens.
"""

import numpy as np

from bytemill.training.tallies.blocks import Block

MOST_REPEATED = 16 << 20  # bytes of one piece
_WINDOW = 1 << 16


def repeating_piece(block: Block, least_count: int) -> memoryview | None:
    """Find a piece that is common enough, and has more than MOST_REPEATED bytes of repeats."""
    if block.nbytes <= MOST_REPEATED:
        return None
    for row in np.flatnonzero(np.diff(block.offsets) > MOST_REPEATED):
        piece = block.data[block.offsets[row] : block.offsets[row + 1]].data
        windows = (piece[start : start + _WINDOW].tobytes() for start in range(0, len(piece), _WINDOW))
        if int(block.counts[row]) >= least_count and sum(map(len, filter(_repeats, windows))) > MOST_REPEATED:
            return piece
    return None


def _repeats(text: bytes) -> bool:
    """Whether a text is one string again and again. If so, its first half recurs after one period."""
    period = text.find(text[: len(text) // 2], 1)
    return period > 0 and text[period:] == text[:-period]
