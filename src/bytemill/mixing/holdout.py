"""Choosing validation documents by their content.

A document is held out if XXH3-64 of its ids, as little-endian uint32 and with the seed modulo 2^64, is below
`fraction * 2^64`. Validation sets depend on this rule, so it may never change.
"""

from fractions import Fraction

import numpy as np
import xxhash
from numpy.typing import NDArray

from bytemill.corpus.batch import Offsets
from bytemill.errors import Error, option
from bytemill.shards.formats import FORMATS
from bytemill.shards.reader import Shards

_WINDOW = 1 << 20  # tokens


def as_fraction(holdout: float | str) -> float:
    """From 0.005, "0.005" or "0.5%"."""
    text = str(holdout).strip()
    try:
        fraction = Fraction(str(float(text.removesuffix("%")))) / (100 if text.endswith("%") else 1)
    except ValueError:
        fraction = Fraction(0)
    if not 0 < fraction < 1:
        raise Error(
            f"{option('holdout')} takes a fraction between 0 and 1, such as 0.005 or 0.5%, not {text}"
        )
    return float(fraction)


class Judge:
    """Tells of a folder's documents, in order, whether each is held out. It reads every id once."""

    def __init__(self, shards: Shards, fraction: float, seed: int) -> None:
        self._shards, self._seed = shards, seed % 2**64
        self._limit = np.uint64(int(fraction * 2**64))
        self._open = xxhash.xxh3_64(seed=self._seed)  # of the document that the ids so far end in
        self._shard, self._position = -1, 0

    def held(self, shard: int, ends: Offsets, stop: int) -> NDArray[np.bool_]:
        """Go on to token `stop` of a shard, on the way to which documents end at `ends`."""
        if shard != self._shard:
            self._shard, self._position = shard, 0
        manifest, hashes = self._shards.manifest, []
        dtype = np.dtype(manifest.dtype).newbyteorder("<")
        digest, seed = xxhash.xxh3_64_intdigest, self._seed
        with self._shards.path(shard).open("rb") as file:
            file.seek(FORMATS[manifest.format].header_size + self._position * dtype.itemsize)
            while len(ends) or self._position < stop:
                count = min(_WINDOW, stop - self._position)
                data = np.frombuffer(file.read(count * dtype.itemsize), dtype).astype("<u4").tobytes()
                own, ends = np.split(ends, [np.searchsorted(ends, self._position + count, "right")])
                bounds = (4 * (own - self._position)).tolist()
                if bounds:
                    self._open.update(data[: bounds[0]])
                    hashes.append(self._open.intdigest())
                    self._open.reset()
                    hashes += [digest(data[a:b], seed) for a, b in zip(bounds, bounds[1:], strict=False)]
                self._open.update(data[bounds[-1] if bounds else 0 :])
                self._position += count
        return np.array(hashes, np.uint64) < self._limit
