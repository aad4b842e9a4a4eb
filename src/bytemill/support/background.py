"""One call on a second thread, for work that is mostly outside Python's lock."""

import threading
from collections.abc import Callable
from typing import Generic, TypeVar

Value = TypeVar("Value")


class Background(Generic[Value]):
    """Starts `work` at once. A `with` block waits for it at its end, so no thread outlives the block.

    concurrent.futures does the same, but takes too long to import for a load from the cache.
    """

    def __init__(self, work: Callable[[], Value]) -> None:
        self._error: BaseException | None = None
        self._thread = threading.Thread(target=self._run, args=(work,), name="bytemill")
        try:
            self._thread.start()
        except RuntimeError:  # The system allows no more threads, or Python is shutting down.
            self._value = work()

    def _run(self, work: Callable[[], Value]) -> None:
        try:
            self._value = work()
        except BaseException as error:
            self._error = error

    def result(self) -> Value:
        """Waits for the work, and returns its value or raises its error."""
        self._wait()
        if self._error:
            raise self._error
        return self._value

    def _wait(self) -> None:
        if self._thread.ident is not None:
            self._thread.join()

    def __enter__(self) -> "Background[Value]":
        return self

    def __exit__(self, *exception: object) -> None:
        self._wait()
