"""How a long call tells its caller how far it has come."""

from typing import Protocol


class Progress(Protocol):
    """Hears that `done` of `total` units of `stage` are finished. `total` is None where it is unknown.

    Stages follow one another: a new name ends the stage before it. `done` is a running total, and
    `unit` is "bytes" or another plural noun, such as "merges".
    """

    def __call__(self, stage: str, done: int, total: int | None, unit: str = "bytes") -> None: ...


def silent(stage: str, done: int, total: int | None, unit: str = "bytes") -> None:
    """The Progress of a caller who does not want to hear."""
