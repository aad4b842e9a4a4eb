"""All that is asked of CuPy: a card, its memory, compiling, and streams.

An address is an int, whether on the card or on the host. Tests put a stand-in in CuPy's place, which runs the
same kernels on the processor (tests/runtime/gpu/played).
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from bytemill.errors import Error, option

_NEEDS_EXTRA = "install bytemill with its extra, such as pip install '.[cuda]'"
_NO_FORKS = "A fork of a process that has used CUDA cannot use it: start workers with the spawn method."
# CUDA's codes for what went wrong.
_OUT_OF_MEMORY, _NOT_INITIALIZED, _OLD_DRIVER, _NO_CARD = 2, 3, 35, 100
_first_process: int | None = None


class Memory(Protocol):
    """It is freed with the last reference to it."""

    ptr: int


class Card:
    """One GPU. Its methods, and those of its streams, must be called inside `with card.current()`."""

    def __init__(self, number: int) -> None:
        self.number, self._wanted = number, option("device", f"cuda:{number}" if number else "cuda")
        try:
            import cupy
        except ImportError as error:
            cause = "" if error.name == "cupy" else f", which failed to load ({str(error).strip()})"
            raise Error(f"{self._wanted} needs CuPy{cause}: {_NEEDS_EXTRA}") from None
        self._cupy, self._runtime = cupy, cupy.cuda.runtime
        if number >= (count := self._count_cards()):
            raise Error(f"{self._wanted} needs a card of that number, but the last here is cuda:{count - 1}")
        try:
            cupy.cuda.nvrtc.getVersion()
        except (RuntimeError, OSError):
            raise Error(f"{self._wanted} needs NVRTC, CUDA's compiler: {_NEEDS_EXTRA}") from None

    def _count_cards(self) -> int:
        global _first_process
        runtime = self._runtime
        if not (driver := runtime.driverGetVersion()):
            raise Error(f"{self._wanted} needs NVIDIA's driver, and none is installed")
        try:
            count: int = runtime.getDeviceCount()
        except runtime.CUDARuntimeError as error:
            if error.status == _OLD_DRIVER:
                raise Error(
                    f"{self._wanted} needs a newer NVIDIA driver: this one is for CUDA {driver // 1000}, and "
                    f"CuPy is for CUDA {runtime.runtimeGetVersion() // 1000}"
                ) from None
            if error.status == _NO_CARD:
                raise Error(
                    f"{self._wanted} needs a card, and the driver finds none: "
                    "see whether CUDA_VISIBLE_DEVICES hides it"
                ) from None
            if error.status == _NOT_INITIALIZED:
                raise Error(f"{self._wanted}: CUDA did not start ({error}). {_NO_FORKS}") from None
            raise Error(f"{self._wanted}: CUDA did not start ({error})") from None
        _first_process = os.getpid()
        return count

    @contextmanager
    def current(self) -> Iterator[None]:
        """Makes it this thread's card for the block, and CUDA's failures into errors of ours."""
        runtime, driver = self._runtime, self._cupy.cuda.driver
        try:
            previous = runtime.getDevice()
            if previous != self.number:
                # A thread that has used no card reports card 0, and going back would take memory there.
                previous = previous if driver.ctxGetCurrent() else self.number
                runtime.setDevice(self.number)
            try:
                yield
            finally:
                if previous != self.number:
                    runtime.setDevice(previous)
        except (runtime.CUDARuntimeError, driver.CUDADriverError) as error:
            if error.status == _OUT_OF_MEMORY:
                advice = f"free some, or lower {option('threads')}"
                raise Error(f"{self._wanted}: the card or the host is out of memory: {advice}") from None
            raise Error(f"{self._wanted} failed: {error}") from error

    def compile(self, source: str, options: Sequence[str], names: Sequence[str]) -> list[Any]:
        """Returns the kernels of these names. CuPy keeps what it compiles on disk, by source and options."""
        try:
            module = self._cupy.RawModule(code=source, options=tuple(options))
            return [module.get_function(name) for name in names]
        except (self._runtime.CUDARuntimeError, self._cupy.cuda.driver.CUDADriverError):
            raise
        except Exception as error:  # CUDA's headers are missing, or NVRTC is too old for the card.
            raise Error(f"{self._wanted}: the kernels did not compile ({error}): {_NEEDS_EXTRA}") from error

    def allocate(self, size: int) -> Memory:
        memory: Memory = self._cupy.cuda.Memory(size)
        return memory

    def pinned(self, size: int) -> NDArray[np.uint8]:
        """Allocates memory on the host that the card can copy to and from by itself."""
        cuda = self._cupy.cuda
        return np.ndarray((size,), np.uint8, cuda.PinnedMemoryPointer(cuda.PinnedMemory(size), 0))

    def stream(self) -> "Stream":
        return Stream(self._cupy.cuda.Stream(non_blocking=True), self._runtime)


class Stream:
    """Steps that the card takes in order. Only `wait` waits, and it does so without the GIL."""

    def __init__(self, stream: Any, runtime: Any) -> None:
        self._stream, self._runtime = stream, runtime

    def upload(self, to: int, source: int, size: int) -> None:
        self._runtime.memcpyAsync(to, source, size, self._runtime.memcpyHostToDevice, self._stream.ptr)

    def download(self, to: int, source: int, size: int) -> None:
        self._runtime.memcpyAsync(to, source, size, self._runtime.memcpyDeviceToHost, self._stream.ptr)

    def clear(self, start: int, size: int) -> None:
        self._runtime.memsetAsync(start, 0, size, self._stream.ptr)

    def launch(self, kernel: Any, blocks: int, threads: int, arguments: tuple[Any, ...]) -> None:
        kernel((blocks,), (threads,), arguments, stream=self._stream)

    def wait(self) -> None:
        self._runtime.streamSynchronize(self._stream.ptr)


def struct(**fields: int) -> NDArray[np.void]:
    """Makes a kernel's argument of 64-bit fields. CuPy passes an array of one item by value."""
    return np.array([*fields.values()], np.uint64).view(f"V{8 * len(fields)}")


def refuse_fork() -> None:
    if _first_process not in (None, os.getpid()):
        raise Error(f"{option('device', 'cuda')} is in use in the parent process. {_NO_FORKS}")
