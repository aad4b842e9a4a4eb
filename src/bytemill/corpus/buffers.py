"""Memory that is used again, because touching fresh memory costs more than tokenizing it."""

import mmap
import weakref
from collections import deque

import numpy as np

from bytemill.corpus.batch import Bytes

_GRAIN = 8 << 20
_LARGEST_KEPT = 64 << 20
_spare: deque[mmap.mmap] = deque(maxlen=16)


def borrow(size: int) -> Bytes:
    """Returns an uninitialised array, whose memory a later call reuses once no view of it is left."""
    try:
        memory = _spare.pop()
    except IndexError:
        memory = None
    if memory is None or len(memory) < size:
        memory = mmap.mmap(-1, (size // _GRAIN + 1) * _GRAIN, access=mmap.ACCESS_COPY)
    array = np.frombuffer(memory, np.uint8)
    if len(memory) <= _LARGEST_KEPT:
        weakref.finalize(array, _spare.append, memory)
    return array[:size]
