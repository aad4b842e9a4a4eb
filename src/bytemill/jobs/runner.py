"""Running a task on each work unit: on local threads, as one rank of many, or on Ray."""

import queue
import threading
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from bytemill.errors import Error, option
from bytemill.jobs.cluster import run_on_ray
from bytemill.jobs.task import Result, Task, Unit, Worker
from bytemill.runtime.devices import card_number
from bytemill.runtime.engine import thread_count
from bytemill.storage.listing import File
from bytemill.support.crew import WAKING

__all__ = ["Placement", "Worker", "run_units", "unit_size"]


@dataclass(frozen=True)
class Placement:
    """Where work runs: here, here as rank `rank` of `world_size`, or on the Ray cluster at `ray`."""

    rank: int | None = None
    world_size: int | None = None
    ray: str | None = None
    device: str = "cpu"

    def __post_init__(self) -> None:
        rank, world_size = option("rank"), option("world_size")
        if card_number(self.device) and self.ray is not None:
            raise Error(f"Ray chooses the cards itself, so give {option('device', 'cuda')} with no number")
        if (self.rank is None) != (self.world_size is None):
            raise Error(f"{rank} and {world_size} go together")
        if self.rank is not None and self.world_size is not None:
            if self.ray is not None:
                raise Error(f"{option('ray')} shares out the work itself, and cannot be combined with {rank}")
            if not 0 <= self.rank < self.world_size:
                raise Error(
                    f"{rank} must be from 0 to {world_size} - 1, not {self.rank} of {self.world_size}"
                )

    @property
    def has_other_ranks(self) -> bool:
        return (self.world_size or 1) > 1

    def share(self, units: Sequence[Unit]) -> list[Unit]:
        """Returns the units that this process has to do."""
        return [unit for unit in units if unit.index % (self.world_size or 1) == (self.rank or 0)]

    def refuse_to_overwrite(self, overwrite: bool) -> None:
        if overwrite and self.has_other_ranks:
            raise Error(
                f"{option('overwrite')} cannot be combined with {option('rank')}, "
                "since ranks would delete each other's work"
            )

    def refuse_pipes(self, files: Iterable[File]) -> None:
        """Raises an error for a pipe that other ranks, or Ray's workers, would have to read."""
        if self.ray is not None or self.world_size is not None:
            for file in files:
                if file.is_pipe:
                    raise Error(f"{file.name} cannot be shared among ranks or Ray workers; save it to a file")


def unit_size(corpus_size: int | None) -> int:
    """The default size of a unit. It depends on the corpus alone, so that every placement agrees.

    It is a power of two, so that a small change to one file seldom changes it, which would make all work so
    far useless.
    """
    return min(max(1 << ((corpus_size or 0) // 32).bit_length(), 32 << 20), 1 << 30)


def run_units(
    task: Task[Unit, Result],
    units: Sequence[Unit],
    placement: Placement,
    *,
    threads: int | None = None,
    advance: Callable[[int], None] = lambda count: None,
    at_once: int | None = None,
) -> Generator[tuple[Unit, Result], None, None]:
    """Run `task` on this process's share of `units`, and yield the results as they come.

    Locally, up to `at_once` units share `threads`. On Ray each unit gets `threads`, by default one; the
    task is pickled, and may be run again on a unit whose worker died. `advance` is told the progress.
    """
    units = placement.share(units)
    if placement.ray is not None:
        yield from run_on_ray(task, units, placement.ray, threads or 1, placement.device, advance)
        return
    threads = thread_count(threads)
    at_once = min(len(units), threads, at_once or threads)
    if at_once <= 1:
        yield from ((unit, task(unit, Worker(threads, advance, device=placement.device))) for unit in units)
    else:
        yield from _run_on_threads(task, units, at_once, threads, placement.device, advance)


class _CancelledError(Exception):
    """Ends a task whose result is no longer wanted."""


def _run_on_threads(
    task: Task[Unit, Result],
    units: Sequence[Unit],
    at_once: int,
    threads: int,
    device: str,
    advance: Callable[[int], None],
) -> Generator[tuple[Unit, Result], None, None]:
    """If units fail, it raises the error of the earliest, as one thread would. So those before it go on."""
    waiting, turn = iter(units[at_once:]), threading.Lock()
    # Ctrl-C can end a wait on a Future or a Condition with its lock still held. It cannot on this queue.
    finished = queue.SimpleQueue[tuple[Unit, Result] | None]()
    failures: dict[int, BaseException] = {}  # by the unit's index
    busy = list(range(at_once))  # the places in which a unit runs
    each = threads // at_once

    def report(unit: Unit, count: int) -> None:
        with turn:
            if failures and min(failures) < unit.index:
                raise _CancelledError
            advance(count)

    def spare(place: int) -> int:
        places = busy.copy()
        return len(range(places.index(place), threads, len(places))) - each if place in places else 0

    def serve(place: int, unit: Unit | None) -> None:
        while unit is not None:
            worker = Worker(each, partial(report, unit), partial(spare, place), device)
            try:
                finished.put((unit, task(unit, worker)))
            except BaseException as error:
                with turn:
                    failures[unit.index] = error
            with turn:
                unit = None if failures else next(waiting, None)
        busy.remove(place)
        finished.put(None)

    started = []
    try:
        for place in range(at_once):
            started.append(threading.Thread(target=serve, args=(place, units[place]), name="bytemill-unit"))
            started[-1].start()
        for _ in started:
            while outcome := _next_of(finished):
                yield outcome
        if failures:
            raise failures[min(failures)]
    finally:
        with turn:
            failures[-1] = _CancelledError()
        for thread in filter(threading.Thread.is_alive, started):
            thread.join()


def _next_of(finished: "queue.SimpleQueue[Result]") -> Result:
    while True:
        with suppress(queue.Empty):
            return finished.get(timeout=WAKING)
