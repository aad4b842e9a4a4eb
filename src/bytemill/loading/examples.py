"""Where the examples of a batch begin and end, in the words of transformers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]


def example_bounds(edges: list[int], shape: tuple[int, ...]) -> Arrays:
    """Describe a batch's examples for the layers that do not read `position_ids`.

    `edges` counts through the rows end to end. Two rows of four tokens, with the edges 0, 3, 4 and 8, have:

        cu_seq_lens_q, cu_seq_lens_k   [0, 3, 4, 8]                    flash and linear attention
        max_length_q, max_length_k     4                               flash attention
        seq_idx                        [[0, 0, 0, 1], [2, 2, 2, 2]]    convolutions
    """
    ends = np.array(edges, np.int32)
    sizes = ends[1:] - ends[:-1]
    longest = np.array(max(sizes.tolist()))
    return {
        "cu_seq_lens_q": ends,
        "cu_seq_lens_k": ends,
        "max_length_q": longest,
        "max_length_k": longest,
        "seq_idx": np.arange(len(sizes), dtype=np.int32).repeat(sizes).reshape(shape),
    }
