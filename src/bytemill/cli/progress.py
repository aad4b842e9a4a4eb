"""Progress on standard error: bars on a terminal, plain lines elsewhere."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta

from bytemill.cli.output import note
from bytemill.support.progress import Progress
from bytemill.tokenizer.display import printable

SECONDS_BETWEEN_LINES = 10
# Over a shorter time, a rate says more about buffers and start-up than about the work.
LEAST_SECONDS_FOR_A_RATE = 1


def quantity(number: float, unit: str = "bytes") -> str:
    """Returns an amount as people read it, such as "1.3 GB" or "32,768 merges"."""
    if unit == "bytes":
        for scale, name in ((1e12, "TB"), (1e9, "GB"), (1e6, "MB"), (1e3, "kB")):
            if number >= scale:
                return f"{number / scale:.1f} {name}"
    return f"{number:,.0f} {unit}"


@dataclass
class Stage:
    name: str
    unit: str
    done: int
    total: int | None
    started: float
    updated: float
    # What was done before the clock started, as in a resumed job, does not count towards the rate.
    first: int = field(init=False)

    def __post_init__(self) -> None:
        self.first = self.done

    def status(self) -> str:
        seconds = self.updated - self.started
        unfinished = self.total is not None and self.done < self.total
        parts = [quantity(self.done, self.unit)]
        if unfinished and self.total:
            parts[0] += f" of {quantity(self.total, self.unit)}"
        if seconds >= LEAST_SECONDS_FOR_A_RATE and (rate := (self.done - self.first) / seconds) > 0:
            parts.append(f"{quantity(rate, self.unit)}/s")
            if unfinished and self.total:
                parts.append(f"{timedelta(seconds=round((self.total - self.done) / rate))} left")
        if not unfinished:
            parts.append(f"{seconds:.1f} s")
        return ", ".join(parts)


class Display:
    """A Progress that follows the current stage. Its subclasses show it."""

    stage: Stage | None = None

    def __call__(self, stage: str, done: int, total: int | None, unit: str = "bytes") -> None:
        now = time.monotonic()
        if self.stage is None or self.stage.name != stage:
            self.end()
            self.begin()
            self.stage = Stage(stage, unit, done, total, now, now)
        self.stage.done, self.stage.total, self.stage.updated = done, total, now
        self.show(self.stage)

    def end(self) -> None:
        """A stage lasts until the next begins, since input is often reported before the work on it."""
        if self.stage:
            self.stage.updated = time.monotonic()
            self.show(self.stage, last=True)

    def begin(self) -> None:
        """Make room for a new stage."""

    def show(self, stage: Stage, *, last: bool = False) -> None:
        raise NotImplementedError


class Lines(Display):
    def __init__(self) -> None:
        self.printed = time.monotonic()

    def show(self, stage: Stage, *, last: bool = False) -> None:
        if last or stage.updated - self.printed >= SECONDS_BETWEEN_LINES:
            note(f"{stage.name}: {stage.status()}")
            self.printed = stage.updated


class Bars(Display):
    def __init__(self) -> None:
        from rich import console, progress

        self.bars = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(bar_width=20),
            progress.TextColumn("{task.fields[status]}", markup=False),
            console=console.Console(stderr=True),
            redirect_stdout=False,
        )

    def begin(self) -> None:
        self.task = self.bars.add_task("", total=None, status="")

    def show(self, stage: Stage, *, last: bool = False) -> None:
        self.bars.update(
            self.task,
            description=printable(stage.name),
            completed=stage.done,
            total=stage.total,
            status=stage.status(),
        )


@contextmanager
def show_progress() -> Iterator[Progress]:
    """A Progress for the user to watch. Print results after the block."""
    if sys.stderr.isatty():
        display = Bars()
        with display.bars:
            yield display
            display.end()
    else:
        lines = Lines()
        yield lines
        lines.end()
