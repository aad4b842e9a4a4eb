"""safetensors files, copied a block at a time. That library writes only tensors that are all in memory.

A file is the length of its header in 8 bytes, the header in JSON, and then each tensor's bytes.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, BinaryIO

import msgspec
import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

from bytemill.errors import Error

# How each kind of float is held in NumPy. A bfloat16 is the upper half of a float32.
FLOATS = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "BF16": "<u2"}
_METADATA = "__metadata__"
_LONGEST_HEADER = 100_000_000  # the library's own limit
_BLOCK = 8 << 20

_Count = Annotated[int, Meta(ge=0)]


class Tensor(Struct, frozen=True):
    dtype: str
    shape: tuple[_Count, ...]
    data_offsets: tuple[_Count, _Count]

    @property
    def size(self) -> int:
        return self.data_offsets[1] - self.data_offsets[0]


# A tensor's new shape, and what makes its new values, in blocks of rows, of the old ones.
Change = tuple[tuple[int, ...], Callable[[NDArray[Any]], Iterator[NDArray[Any]]]]


def as_floats(values: NDArray[Any], dtype: str) -> NDArray[np.float64]:
    if dtype == "BF16":
        values = (values.astype(np.uint32) << 16).view(np.float32)
    return values.astype(np.float64)


def as_stored(values: NDArray[np.float64], dtype: str) -> NDArray[Any]:
    """Round to the nearest value of the type, and in a tie to the even one."""
    if dtype != "BF16":
        return values.astype(FLOATS[dtype])
    bits = values.astype(np.float32).view(np.uint32)
    return ((bits + 0x7FFF + ((bits >> 16) & 1)) >> 16).astype(FLOATS[dtype])


class TensorFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        with path.open("rb") as file:
            opening = file.read(8)
            if opening == b"version ":
                raise Error(f"{path} is a Git LFS pointer, not the file itself: run `git lfs pull`")
            length = int.from_bytes(opening, "little")
            if length > _LONGEST_HEADER:
                raise self._damaged("it does not start as a safetensors file does")
            try:
                header = msgspec.json.decode(file.read(length), type=dict[str, Any])
                self._metadata = header.pop(_METADATA, None)
                tensors = msgspec.convert(header, dict[str, Tensor])
            except (msgspec.MsgspecError, UnicodeError, RecursionError) as error:
                raise self._damaged(f"its header cannot be read ({error})") from None
        self.tensors = dict(sorted(tensors.items(), key=lambda item: item[1].data_offsets))
        self._start, end = 8 + length, 0
        for name, tensor in self.tensors.items():
            size = _size(tensor.dtype, tensor.shape) if tensor.dtype in FLOATS else max(tensor.size, 0)
            if tensor.data_offsets != (end, end := end + size):
                raise self._damaged(f"the place of {name} does not fit its shape, or the tensor before it")
        if (size := path.stat().st_size) != self._start + end:
            raise self._damaged(f"it has {size:,} bytes, and its header says {self._start + end:,}")

    def _damaged(self, cause: str) -> Error:
        return Error(f"{self.path} is damaged: {cause}")

    def copy(self, target: BinaryIO, changes: Mapping[str, Change]) -> dict[str, Tensor]:
        """Write the file with some tensors changed. Returns the tensors that were written."""
        written, end = {}, 0
        for name, tensor in self.tensors.items():
            shape = changes[name][0] if name in changes else tensor.shape
            size = _size(tensor.dtype, shape) if name in changes else tensor.size
            written[name] = Tensor(tensor.dtype, shape, (end, end := end + size))
        header = msgspec.json.encode(({_METADATA: self._metadata} if self._metadata else {}) | written)
        header += b" " * (-len(header) % 8)
        target.write(len(header).to_bytes(8, "little") + header)
        with self.path.open("rb") as source:
            source.seek(self._start)
            for name, tensor in self.tensors.items():
                if name in changes:
                    self._change(source, target, tensor, changes[name])
                    continue
                for done in range(0, tensor.size, _BLOCK):
                    target.write(self._read(source, min(_BLOCK, tensor.size - done)))
        return written

    def _change(self, source: BinaryIO, target: BinaryIO, tensor: Tensor, change: Change) -> None:
        old = np.frombuffer(self._read(source, tensor.size), FLOATS[tensor.dtype]).reshape(tensor.shape)
        for block in change[1](old):
            target.write(block.tobytes())

    def _read(self, source: BinaryIO, size: int) -> bytes:
        if len(data := source.read(size)) < size:
            raise Error(f"{self.path} became shorter while it was read")
        return data


def _size(dtype: str, shape: tuple[int, ...]) -> int:
    return math.prod(shape) * np.dtype(FLOATS[dtype]).itemsize
