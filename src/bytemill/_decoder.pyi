from collections.abc import Callable
from typing import Literal, overload

import numpy as np
from numpy.typing import NDArray

class Spellings:
    """Token i is data[starts[i]:ends[i]]. An id that is no token is a LookupError."""

    def __init__(
        self, data: bytes, starts: NDArray[np.uint32], ends: NDArray[np.uint32], flags: NDArray[np.uint8], /
    ) -> None: ...
    def __getitem__(self, id: int, /) -> bytes: ...

class Table:
    def __init__(
        self,
        body: Spellings,
        first: Spellings | None,
        last: Spellings | None,
        thread_count: Callable[[], int],
    ) -> None: ...
    @overload
    def join(self, ids: object, skip_special: bool, whole_characters: Literal[False], /) -> bytes:
        """Takes a list of int or a contiguous array of common width; anything else is a TypeError."""
    @overload
    def join(self, ids: object, skip_special: bool, whole_characters: bool, /) -> bytes | None:
        """With `whole_characters`, None if a token that spells nothing may stand inside a character."""
