"""Reading arrays, and many short runs of them, from a file on a disk or at a URL."""

import shutil
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bytemill.errors import Error
from bytemill.storage.places import Place, RemotePath, remote_errors, temporary_file

_WORTH_A_REQUEST = 1 << 17  # runs that are closer than this share one
_LARGEST_REQUEST = 1 << 20
_REQUESTS_AT_ONCE = 32


def _little_endian(dtype: Any) -> np.dtype[Any]:
    # Parsed from its name, a little-endian type counts as native. The decoder reads only native arrays in
    # place, and takes many times longer over a short one of any other type.
    parsed: np.dtype[Any] = np.dtype(np.dtype(dtype).newbyteorder("<").str)
    return parsed


def map_array(path: Place, dtype: Any, offset: int = 0) -> NDArray[Any]:
    """Map all of a file after `offset`. From a URL, it is downloaded to a file without a name."""
    dtype = _little_endian(dtype)
    size = path.stat().st_size - offset
    if size < 0 or size % dtype.itemsize:
        raise Error(f"{path} is cut short, or does not hold {dtype.name} ids")
    if size and isinstance(path, RemotePath):
        with path.open("rb") as remote, temporary_file(path) as copy:
            shutil.copyfileobj(remote, copy, 4 << 20)
            copy.flush()
            return np.memmap(copy, dtype, "r", offset)
    return np.memmap(str(path), dtype, "r", offset) if size else np.empty(0, dtype)


class RemoteArray:
    """An array in a file at a URL. Each slice, which has no step, takes one request."""

    def __init__(self, path: RemotePath, dtype: Any, count: int, offset: int, stamp: str) -> None:
        self._path, self._count, self._offset, self._stamp = path, count, offset, stamp
        self._dtype = _little_endian(dtype)

    def __len__(self) -> int:
        return self._count

    @remote_errors()
    def __getitem__(self, span: slice) -> NDArray[Any]:
        start, stop = (self._offset + end * self._dtype.itemsize for end in span.indices(self._count)[:2])
        data = self._path.read_ranges([start], [stop], self._stamp)[0] if stop > start else b""
        return np.frombuffer(data, self._dtype)


Sliceable = NDArray[Any] | RemoteArray


def view_array(path: Place, dtype: Any, count: int, offset: int = 0) -> Sliceable:
    """Open an array to take slices of, without downloading it. `count` is its length by the manifest.

    It never gives the contents of a file that later takes this one's place: a mapping keeps the old
    ones, and at a URL that is an `Error`. On a disk, it has the length that the file really has.
    """
    return (
        map_array(path, dtype, offset)
        if isinstance(path, Path)
        else RemoteArray(path, dtype, count, offset, path.stamp())
    )


def fetch_runs(path: RemotePath, runs: NDArray[np.int64], target: memoryview) -> None:
    """Fill parts of `target`. Each row of `runs` is an offset in the file, a start and a stop, in bytes."""
    if not len(runs):
        return
    runs = runs[np.argsort(runs[:, 0], kind="stable")]
    offsets, stops = runs[:, 0], np.maximum.accumulate(runs[:, 0] + runs[:, 2] - runs[:, 1])
    apart = (offsets[1:] - stops[:-1] > _WORTH_A_REQUEST) | (np.diff(offsets // _LARGEST_REQUEST) > 0)
    bounds = np.concatenate([[0], np.flatnonzero(apart) + 1, [len(runs)]])
    for first in range(0, len(bounds) - 1, _REQUESTS_AT_ONCE):
        own = bounds[first : first + _REQUESTS_AT_ONCE + 1]
        begins = offsets[own[:-1]].tolist()
        answers = [memoryview(answer) for answer in path.read_ranges(begins, stops[own[1:] - 1].tolist())]
        for data, begin, low, high in zip(answers, begins, own, own[1:], strict=False):
            for offset, start, stop in runs[low:high].tolist():
                target[start:stop] = data[offset - begin : offset - begin + stop - start]
