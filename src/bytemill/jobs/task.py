"""What a task is, wherever it runs: a function of one work unit."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, TypeVar


class WorkUnit(Protocol):
    """A share of a job that one worker does whole, such as some files, or some shards of a mix."""

    @property
    def index(self) -> int:
        """Its number in the job, which decides the rank that does it."""

    @property
    def size(self) -> int:
        """How much it adds to the job's progress."""


Unit = TypeVar("Unit", bound=WorkUnit)
Result = TypeVar("Result")


@dataclass(frozen=True)
class Worker:
    """What a task is given beside its unit."""

    threads: int
    # Reports progress. Call it once a batch: it also raises when the run has been cancelled.
    advance: Callable[[int], None]
    # How many more threads the task may use at this moment. Near the end of a run no unit is waiting, and
    # the threads of the tasks that have ended are idle.
    spare: Callable[[], int] = lambda: 0
    device: str = "cpu"  # to encode on


Task = Callable[[Unit, Worker], Result]
