"""Memory that is used again, because touching fresh memory costs more than tokenizing it."""

import mmap
import weakref
from collections import deque
from contextlib import suppress

import numpy as np

from bytemill.corpus.batch import Bytes
from bytemill.support.platform import scratch_memory

_SMALL = 1 << 20  # The C library reuses such blocks itself.
_GRAIN = 24 << 20
_LARGEST_KEPT = 96 << 20
_KEPT_WHEN_IDLE = 6
_spare: deque[mmap.mmap] = deque(maxlen=2048)
_lent: dict[int, tuple[object, mmap.mmap]] = {}


def borrow(size: int) -> Bytes:
    """Returns an uninitialised array, whose memory a later call reuses once no view of it is left."""
    if size <= _SMALL:
        return np.empty(size, np.uint8)
    try:
        memory = _spare.pop()
    except IndexError:
        memory = None
    if memory is None or len(memory) < size:
        memory = scratch_memory((size // _GRAIN + 1) * _GRAIN)
    array = np.frombuffer(memory, np.uint8, size)
    if len(memory) <= _LARGEST_KEPT:
        loan = weakref.ref(array, _give_back)  # `weakref.finalize` would take three times as long.
        _lent[id(loan)] = loan, memory
    return array


def _give_back(loan: object) -> None:
    _spare.append(_lent.pop(id(loan))[1])


def release_spares() -> None:
    """Gives most of the memory that is not in use back to the system."""
    with suppress(IndexError):
        while len(_spare) > _KEPT_WHEN_IDLE:
            _spare.popleft()
