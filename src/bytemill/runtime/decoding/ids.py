"""Checking the ids that a caller hands in. Decoding whole sequences needs this only if the kernel refuses."""

import operator
import reprlib
from collections.abc import Iterable
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from bytemill.errors import Error

Ids = Iterable[SupportsIndex] | NDArray[np.integer[Any]]


def checked_id(value: Any, known: NDArray[np.bool_]) -> int:
    try:
        id = operator.index(value)
    except TypeError:
        id = None
    if id is None or isinstance(value, bool):
        raise Error(f"a token id is an integer, not {reprlib.repr(value)}")
    if not 0 <= id < len(known):
        shown = id if id.bit_length() <= 128 else f"of {id.bit_length()} bits"
        raise Error(f"the token id {shown} is out of range: ids run from 0 to {len(known) - 1}")
    if not known[id]:
        raise Error(f"the token id {id} is unknown: the vocabulary has a gap there")
    return id


def checked_ids(ids: Any, known: NDArray[np.bool_]) -> NDArray[np.uint32]:
    """Returns the ids as an array that the kernel takes, or an Error that names the first bad one."""
    if hasattr(ids, "__array__") and (array := np.asarray(ids)).dtype != object:
        if array.ndim != 1:
            raise Error(f"token ids are one row of integers, not an array of shape {array.shape}")
        if array.size and array.dtype.kind not in "iu":
            raise Error(f"token ids are integers, not {array.dtype}")
        if not array.size or (array.min() >= 0 and array.max() < len(known) and known[array].all()):
            return array.astype(np.uint32)
        return np.array([checked_id(id, known) for id in array], np.uint32)
    if isinstance(ids, str | bytes | bytearray) or not isinstance(ids, Iterable):
        raise Error(f"token ids are a list or an array of integers, not {type(ids).__name__}")
    return np.array([checked_id(id, known) for id in ids], np.uint32)
