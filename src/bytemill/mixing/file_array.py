"""Files on disks or at URLs, read as one array in runs that lie anywhere in it."""

import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from bytemill import _kernels
from bytemill.corpus.batch import Offsets
from bytemill.errors import Error
from bytemill.storage.arrays import fetch_runs
from bytemill.storage.places import Place, RemotePath, local_path


class ArrayFile(NamedTuple):
    place: Place | None  # None stands for a mask of ones
    items: int
    dtype: np.dtype[Any]
    header: int = 0  # bytes before the first item


class FileArray:
    """The items of `files`, end to end. Ids of any width are read as `dtype`."""

    def __init__(self, files: Sequence[ArrayFile], dtype: DTypeLike) -> None:
        self._files, self.dtype = files, np.dtype(dtype)
        self._starts = np.cumsum([0, *(file.items for file in files)], dtype=np.int64)
        paths = [os.fsencode(local_path(file.place) or "") for file in files]
        self._remote = {n: file.place for n, file in enumerate(files) if isinstance(file.place, RemotePath)}
        self._local = _kernels.FileArray(
            [(path, f.header, f.dtype.itemsize, f.items) for path, f in zip(paths, files, strict=True)]
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return FileArray, (self._files, self.dtype)

    @property
    def size(self) -> int:
        return int(self._starts[-1])

    @property
    def is_remote(self) -> bool:
        return bool(self._remote)

    def read(self, start: int, stop: int) -> NDArray[Any]:
        return self.gather(np.array([[start, stop - start]], np.int64), stop - start)

    def gather(self, runs: Offsets, total: int) -> NDArray[Any]:
        """Returns the `total` items of the runs, end to end.

        Each row begins with a start and a length. A row with only a start stands for one item.
        """
        out = np.empty(total, self.dtype)
        failed = self._local.gather(runs, self.dtype.itemsize, out.reshape(-1).view(np.uint8))
        if failed >= 0:
            place = self._files[failed].place
            assert place
            place.open("rb").close()  # This raises the system's own error, if there is one.
            raise Error(f"{place} cannot be read, or became shorter while it was being read")
        if self._remote:
            self._fetch_all(runs[:, 0], runs[:, 1] if runs.shape[1] > 1 else np.ones(total, np.int64), out)
        return out

    def _fetch_all(self, starts: Offsets, lengths: Offsets, out: NDArray[Any]) -> None:
        """Puts in `out` what the kernel has left out: the parts of the runs that lie at URLs."""
        runs = np.column_stack([starts, lengths, np.cumsum(lengths) - lengths])
        while len(runs := runs[runs[:, 1] > 0]):
            runs = runs[runs[:, 0].argsort()]
            numbers = np.searchsorted(self._starts, runs[:, 0], "right") - 1
            sizes = np.minimum(runs[:, 1], self._starts[numbers + 1] - runs[:, 0])
            parts = np.column_stack([runs[:, 0] - self._starts[numbers], sizes, runs[:, 2]])
            numbers, firsts = np.unique(numbers, return_index=True)
            for number, own in zip(numbers.tolist(), np.split(parts, firsts[1:]), strict=True):
                if number in self._remote:
                    _fetch(self._remote[number], self._files[number], own, out)
            runs += sizes[:, None] * [1, -1, 1]  # What is left of a run lies in the next file.


def _fetch(place: RemotePath, file: ArrayFile, runs: Offsets, out: NDArray[Any]) -> None:
    """Downloads runs of one file. Each is a start, a length and a place in `out`."""
    starts, lengths, targets = runs.T
    packed = lengths.cumsum() - lengths
    items, width = np.empty(lengths.sum(), file.dtype), file.dtype.itemsize
    in_bytes = np.column_stack([file.header + width * starts, width * packed, width * (packed + lengths)])
    fetch_runs(place, in_bytes, items.data.cast("B"))
    out[numbers_in_runs(targets, lengths)] = items


def numbers_in_runs(starts: Offsets, lengths: Offsets) -> Offsets:
    """Returns every number of these runs. The starts [7, 2] and the lengths [2, 3] give [7, 8, 2, 3, 4]."""
    numbers: Offsets = (starts - (lengths.cumsum() - lengths)).repeat(lengths)
    numbers += np.arange(len(numbers))
    return numbers
