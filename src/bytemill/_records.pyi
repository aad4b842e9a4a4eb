import numpy as np
from numpy.typing import NDArray

# The lines' bounds and their texts' lengths, both int64. A length is -1 where the line needs a closer look.
def extract_field(
    data: NDArray[np.uint8], field: bytes, last: bool, out: NDArray[np.uint8], /
) -> tuple[bytearray, bytearray]: ...
