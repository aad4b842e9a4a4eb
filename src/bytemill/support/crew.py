"""Threads that work on the items of several sequences at once, and give the results in order.

A *lane* is an iterator that only one thread at a time can advance, such as a file that is being decompressed.
A thread takes the next item of the earliest lane that is free, leaves the lane to the others, and works on
the item itself. It opens a further lane only if all before it are in use. So no thread waits for another:

    lane a   take a1 | take a2 | take a3 |
    lane b   take b1 |
    thread 1 take a1 | work on a1 ......... | take a4
    thread 2 take b1 | work on b1 ......... | take b2
    thread 3         | take a2 | work on a2 ......... |

The caller gets a1, a2, a3 and so on, and b1 only after those. An error is raised in its turn, like a result.
"""

import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
Lane = Generator[Item, None, None]

# For each thread, the bytes of results that may wait for an earlier lane to end.
MOST_WAITING = 32 << 20
# After Ctrl-C, a thread that is still at a very long item is left to end by itself.
_PATIENCE = 1.0
# Windows notices Ctrl-C only between waits, which therefore end after so many seconds.
WAKING = 0.5


def _nothing(*_: object) -> Any:
    return 0


class _Outcome:
    done = False
    value: Any = None
    error: BaseException | None = None
    weight = 0

    def result(self) -> Any:
        if self.error:
            raise self.error
        return self.value


class _Lane:
    def __init__(self) -> None:
        self.items: Lane[Any] | None = None
        self.outcomes: deque[_Outcome] = deque()
        self.in_use = self.ended = False


class Crew:
    """Up to `threads()` threads, started as they are needed. The number may rise. Use it in a `with` block.

    With one thread, or where the system allows no more, the caller does the work itself.
    """

    def __init__(self, threads: Callable[[], int]) -> None:
        self._threads = threads
        self._lock = threading.RLock()  # It knows its owner, which `__exit__` needs.
        self._has_job = threading.Condition(self._lock)
        # The caller does not wait on a Condition: Ctrl-C can end that wait without the lock, which the `with`
        # around it then tries to release.
        self._news = queue.SimpleQueue[None]()
        self._helpers: list[threading.Thread] = []
        self._idle, self._closed = 0, False
        self._submitted: deque[Callable[[], None]] = deque()
        self._awaited: Callable[[], bool] = _nothing
        # The lanes whose results the caller has yet to get, those that have not ended, and those to come.
        self._lanes: deque[_Lane] = deque()
        self._open: list[_Lane] = []
        self._coming: Iterator[Lane[Any]] | None = None
        self._work: Callable[[Any], Any] = _nothing
        self._weigh: Callable[[Any], int] = _nothing
        self._waiting = 0

    @property
    def working(self) -> int:
        """How many threads have a job at this moment."""
        return len(self._helpers) - self._idle

    def map(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Works as `map` does, a few items ahead. Only the caller's thread advances `items`."""
        outcomes: deque[_Outcome] = deque()
        remaining, failure = iter(items), None
        while True:
            try:
                item = next(remaining)
            except StopIteration:
                break
            except Exception as error:
                failure = error
                break
            outcomes.append(_Outcome())
            with self._lock:
                self._submitted.append(partial(self._run, outcomes[-1], work, item))
                self._call_help()
            del item
            while outcomes and (outcomes[0].done or len(outcomes) > 2 * len(self._helpers)):
                self._wait(lambda: outcomes[0].done)
                yield outcomes.popleft().result()
        while outcomes:
            self._wait(lambda: outcomes[0].done)
            yield outcomes.popleft().result()
        if failure:
            raise failure

    def map_lanes(
        self, work: Callable[[Item], Result], lanes: Iterator[Lane[Item]], weigh: Callable[[Result], int]
    ) -> Iterator[Result]:
        """Yields the results for all the lanes' items. `weigh` gives a result's bytes. Call this once."""
        self._work, self._weigh, self._coming = work, weigh, lanes

        def can_go_on() -> bool:
            if not self._lanes:
                return self._coming is None
            first = self._lanes[0]
            return first.outcomes[0].done if first.outcomes else first.ended

        while True:
            self._wait(can_go_on)
            with self._lock:
                if not self._lanes:
                    return
                outcome = self._lanes[0].outcomes.popleft() if self._lanes[0].outcomes else None
                if outcome:
                    self._waiting -= outcome.weight
                else:
                    self._lanes.popleft()
                self._call_help()
            if outcome:
                yield outcome.result()

    def __enter__(self) -> "Crew":
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        # Python 3.14 can raise KeyboardInterrupt after a `with` has taken its lock, and not release it.
        with suppress(RuntimeError):
            self._lock.release()
        with self._lock:
            self._closed = True
            self._has_job.notify_all()
        deadline = time.monotonic() + _PATIENCE if kind is KeyboardInterrupt else None
        for helper in self._helpers:
            helper.join(deadline and max(0, deadline - time.monotonic()))
        for lane in list(self._open):
            if lane.items and not lane.in_use:
                lane.items.close()
        self._submitted.clear()
        self._lanes.clear()
        # These lead back to the crew, and would keep the job's tokenizer until Python looks for cycles.
        self._work = self._weigh = self._threads = self._awaited = _nothing
        self._coming = None

    def _wait(self, is_ready: Callable[[], bool]) -> None:
        """Returns to the caller once `is_ready()`."""
        while True:
            with self._lock:
                self._awaited = _nothing
                if is_ready():
                    return
                self._call_help()
                job = None if self._helpers else self._next_job()
                self._awaited = _nothing if job else is_ready
            if job:
                job()
            else:
                with suppress(queue.Empty):
                    self._news.get(timeout=WAKING)

    def _serve(self) -> None:
        while True:
            with self._lock:
                while not self._closed and not (job := self._next_job()):
                    self._idle += 1
                    self._has_job.wait()
                if self._closed:
                    return
                self._call_help()
            assert job
            job()
            del job

    def _run(self, outcome: _Outcome, work: Callable[[Any], Any], item: Any, weigh: Any = None) -> None:
        try:
            outcome.value = work(item)
            outcome.weight = weigh(outcome.value) if weigh else 0
        except BaseException as error:
            outcome.error = error
        with self._lock:
            outcome.done = True
            self._waiting += outcome.weight
            if outcome.error and weigh:  # Nothing after an error is wanted.
                self._give_up_after(outcome)
            self._wake_caller()

    def _advance(self, lane: _Lane) -> None:
        """Takes a lane's next item, and works on it."""
        outcome, item = _Outcome(), None
        try:
            if lane.items is None and (coming := self._coming):
                lane.items = next(coming, None)
                with self._lock:
                    self._coming = lane.items and self._coming
                    self._call_help()
            item = lane.items and next(lane.items, None)
        except BaseException as error:
            outcome.done, outcome.error = True, error
        with self._lock:
            lane.in_use = False
            if item is not None or outcome.error:
                lane.outcomes.append(outcome)
            if item is None:
                lane.ended = True
                self._open.remove(lane)
                if outcome.error:
                    self._give_up_after(outcome)
                self._wake_caller()
                return
            self._call_help()
        self._run(outcome, self._work, item, self._weigh)

    # The lock is held in all that follows.

    def _wake_caller(self) -> None:
        if self._awaited():
            self._awaited = _nothing
            self._news.put(None)

    def _give_up_after(self, failed: _Outcome) -> None:
        self._coming, found = None, False
        for lane in self._lanes:
            found = found or failed in lane.outcomes
            lane.ended = lane.ended or found

    def _free_lane(self) -> _Lane | None:
        """Returns the earliest lane that a thread may advance now. It is a new one if none of the open is."""
        threads = self._threads()
        has_room = self._waiting < threads * MOST_WAITING
        for lane in self._open:
            if not (lane.in_use or lane.ended):
                if len(lane.outcomes) <= 2 * threads if lane is self._lanes[0] else has_room:
                    return lane
                if lane is self._lanes[0] and lane.outcomes[0].done:  # The caller is behind.
                    return None
        is_opening = self._open and self._open[-1].items is None
        return _Lane() if self._coming and has_room and not is_opening else None

    def _next_job(self) -> Callable[[], None] | None:
        if self._submitted:
            return self._submitted.popleft()
        if not (lane := self._free_lane()):
            return None
        if lane.items is None:
            self._lanes.append(lane)
            self._open.append(lane)
        lane.in_use = True
        return partial(self._advance, lane)

    def _call_help(self) -> None:
        """Wakes or starts a thread, if there is a job for one."""
        if not self._idle and len(self._helpers) >= (threads := self._threads()):
            return
        if self._closed or not (self._submitted or self._free_lane()):
            return
        if self._idle:
            self._idle -= 1
            self._has_job.notify()
        elif threads > 1:
            helper = threading.Thread(target=self._serve, name="bytemill-worker", daemon=True)
            try:
                helper.start()
            except RuntimeError:  # The system allows no more threads, or Python is shutting down.
                return
            self._helpers.append(helper)
