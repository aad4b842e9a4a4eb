"""Documents as the kernels take them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Batch:
    """Document `i` is `data[starts[i]:ends[i]]`, UTF-8 that the kernels validate as they go.

    A document too long for one batch is spread over several: `unfinished` says that the last one
    goes on in the next batch, and `resumed` that the first one began in the previous batch.
    """

    data: NDArray[np.uint8]
    starts: NDArray[np.int64]
    ends: NDArray[np.int64]
    resumed: bool = False
    unfinished: bool = False
