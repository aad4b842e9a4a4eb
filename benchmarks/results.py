"""What was measured, as it is kept between runs, and what may be concluded from it."""

from pathlib import Path
from statistics import median
from typing import Literal

import msgspec
from msgspec import Struct

from benchmarks.trials.common import Measurement
from bytemill.storage.files import atomic_write


class Run(Struct, omit_defaults=True):
    """One process. If it was `stopped`, its measurement is the limit that it reached."""

    rows: dict[str, Measurement] = {}
    stopped: bool = False
    failure: str | None = None
    instruction_set: str | None = None  # of bytemill's vector loops, as that process reported it


class Record(Struct):
    """All the rounds of one job. Each maps the entrants that took part to their runs."""

    rounds: list[dict[str, Run]] = []
    wall_seconds: float = 0  # of the last round, set-up included

    def runs(self, entrant: str) -> list[Run]:
        return [runs[entrant] for runs in self.rounds if entrant in runs]

    def measurements(self, entrant: str, row: str) -> list[Measurement]:
        return [run.rows[row] for run in self.runs(entrant) if row in run.rows]

    def rows(self) -> list[str]:
        return list({row: None for runs in self.rounds for run in runs.values() for row in run.rows}) or [""]

    def stopped(self, entrant: str) -> bool:
        return any(run.stopped for run in self.runs(entrant))

    def digests(self, entrant: str, row: str) -> set[str]:
        return {each.digest for each in self.measurements(entrant, row) if each.digest}

    def ratio(self, over: str, under: str, row: str, quantity: str = "seconds") -> float | None:
        """The median of the ratios within each round, from which the machine's drift cancels."""
        pairs = [
            [getattr(runs[name].rows[row], quantity) for name in (over, under)]
            for runs in self.rounds
            if all(name in runs and row in runs[name].rows for name in (over, under))
        ]
        ratios = [a / b for a, b in pairs if a and b]
        return median(ratios) if ratios else None


class Results(Struct):
    format: Literal[1] = 1
    machine: str = ""
    versions: dict[str, str] = {}
    tables: dict[str, dict[str, Record]] = {}

    @staticmethod
    def read(path: Path) -> "Results":
        return msgspec.json.decode(path.read_bytes(), type=Results) if path.exists() else Results()

    def write(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(path, durable=False) as file:
            file.write(msgspec.json.encode(self))
