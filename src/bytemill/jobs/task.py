"""What a task is, wherever it runs: a function of one work unit."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from bytemill.corpus import Unit

Result = TypeVar("Result")


@dataclass(frozen=True)
class Worker:
    """What a task is given beside its unit."""

    threads: int
    # Reports bytes read. Call it once a batch: it also raises when the run has been cancelled.
    advance: Callable[[int], None]
    # How many more threads the task may use at this moment. Near the end of a run no unit is waiting, and
    # the threads of the tasks that have ended are idle.
    spare: Callable[[], int] = lambda: 0


Task = Callable[[Unit, Worker], Result]
