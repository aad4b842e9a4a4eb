"""Steps that another thread takes in order, while the caller prepares the next."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor


class Behind:
    """Use it in a `with` block, whose end waits for the last step. Unless `threaded`, the caller takes them.

    No step follows one that has failed: its error is raised by the next `run`, or at the end.
    """

    def __init__(self, threaded: bool) -> None:
        self._pool = ThreadPoolExecutor(1, "bytemill-write") if threaded else None
        self._last: Future[None] | None = None

    def run(self, step: Callable[[], None]) -> None:
        if self._pool is None:
            return step()
        if self._last:
            self._last.result()
        self._last = self._pool.submit(step)
        return None

    def __enter__(self) -> "Behind":
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        if self._pool:
            self._pool.shutdown()
        if self._last and kind is None:
            self._last.result()
