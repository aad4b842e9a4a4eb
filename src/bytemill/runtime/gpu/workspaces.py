"""A card with its kernels, and the memory in which they run.

A *round* takes a few megabytes of text to the card and its ids back. A *workspace* is the buffers and the
stream for one round at a time. Workspaces share nothing, so while one thread's kernels run, another's text is
copied and a third stages its own. They belong to the card and serve every tokenizer, which bounds the memory.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from queue import SimpleQueue
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bytemill import _kernels
from bytemill.runtime.gpu.cuda import Card, refuse_fork, struct

MOST_WORKSPACES = 16
KERNELS = ("seek", "merge", "count", "emit")


class Sizes(NamedTuple):
    """kernels/gpu/device/arguments.hpp describes these. Tests make them tiny."""

    threads: int = 256
    bytes_per_thread: int = 16
    mergers: int = 64
    row: int = 64
    most_bytes: int = 6 << 20
    slots: int = 1 << 19
    longest_segment: int = 512

    @property
    def tile(self) -> int:
        return self.threads * self.bytes_per_thread

    @property
    def task(self) -> int:
        """The text to plan a round for. A task may be a quarter larger, and normalizing may add to it."""
        return self.most_bytes * 3 // 4

    @property
    def most_passages(self) -> int:
        return self.most_bytes // 16

    @property
    def options(self) -> tuple[str, ...]:
        """The compiler's options."""
        macros = ("threads", "bytes_per_thread", "mergers", "row")
        return "-std=c++17", *(f"-D{name.upper()}={getattr(self, name)}" for name in macros)


class Gpu:
    def __init__(self, card: Card, sizes: Sizes) -> None:
        self.card, self.sizes = card, sizes
        with card.current():
            self.kernels = card.compile(_kernels.device_source(), sizes.options, KERNELS)
        self.workspace_count = 0
        self._idle: SimpleQueue[Workspace] = SimpleQueue()
        self._growing = threading.RLock()  # It knows its owner, which `make_room_for` needs.

    def make_room_for(self, threads: int) -> None:
        """Allocates a workspace for each thread, up to the limit. They are kept until the process ends."""
        try:
            with self._growing, self.card.current():
                while self.workspace_count < min(threads, MOST_WORKSPACES):
                    self._idle.put(Workspace(self))
                    self.workspace_count += 1
        finally:
            # Python 3.14 can raise KeyboardInterrupt after a `with` has taken its lock, and not release it.
            with suppress(RuntimeError):
                self._growing.release()

    @contextmanager
    def workspace(self) -> Iterator["Workspace"]:
        """Lends a workspace, once one is free. Not to the main thread, where Ctrl-C could lose it."""
        workspace = self._idle.get()
        try:
            yield workspace
        finally:
            self._idle.put(workspace)


class Workspace:
    def __init__(self, gpu: Gpu) -> None:
        card, sizes = self._card, self._sizes = gpu.card, gpu.sizes
        threads = (sizes.threads, sizes.mergers, sizes.threads, sizes.threads)
        self._launches = list(zip(gpu.kernels, threads, strict=True))
        size, tiles = sizes.most_bytes, -(-sizes.most_bytes // sizes.tile)
        # A byte gives at most four bytes of results, and a separator twelve.
        results = 8 + 4 * size + 8 * sizes.most_passages
        self._keys_size = 8 * (sizes.slots + 1)
        arrays = {
            "text": size + sizes.tile + 64,
            "keys": self._keys_size,
            "entries": 8 * (sizes.slots + size),
            "jobs": 4 * size,
            "symbols": 4 * size,
            "starts": 2 * size,
            "entry_of": 4 * size,
            "segment_counts": 4 * tiles,
            "tile_sums": 8 * tiles,
            "results": results,
        }
        self._memory = {name: card.allocate(length) for name, length in arrays.items()}
        self._argument = struct(
            **{name: memory.ptr for name, memory in self._memory.items()},
            slots=sizes.slots,
            most_bytes=size,
            longest_segment=sizes.longest_segment,
        )
        self.text, self._results = card.pinned(size), card.pinned(results)
        self._text_address, self._results_address = self.text.ctypes.data, self._results.ctypes.data
        self._stream = card.stream()

    def run(
        self, tables: NDArray[np.void], size: int, expected: int, size_of: Callable[[NDArray[np.uint8]], int]
    ) -> NDArray[np.uint8]:
        """Runs the kernels over the first `size` bytes of `text`, and returns the results.

        Only their start tells how large they are, which `size_of` reads. So `expected` bytes are fetched at
        once, and a second wait is needed only if there are more.
        """
        if size == 0:
            return self._results[:0]
        stream, results = self._stream, self._memory["results"].ptr
        tiles, arguments = -(-size // self._sizes.tile), (tables, self._argument, np.uint32(size))
        fetched = min(8 + expected, len(self._results))
        with self._card.current():
            try:
                stream.upload(self._memory["text"].ptr, self._text_address, size)
                stream.clear(self._memory["keys"].ptr, self._keys_size)
                for kernel, threads in self._launches:
                    stream.launch(kernel, tiles, threads, arguments)
                stream.download(self._results_address, results, fetched)
            finally:  # Even after an error, the next round must find the card done with this one's text.
                stream.wait()
            if (needed := size_of(self._results)) > fetched:
                stream.download(self._results_address + fetched, results + fetched, needed - fetched)
                stream.wait()
        return self._results[:needed]


_opened: dict[int, Gpu] = {}


def open_gpu(number: int) -> Gpu:
    """Returns the process's one `Gpu` for a card."""
    refuse_fork()
    return _opened.get(number) or _opened.setdefault(number, Gpu(Card(number), Sizes()))
