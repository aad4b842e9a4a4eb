"""What a table of the benchmark is made of: its entrants, its ratios and its jobs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any

OURS = "bytemill"
FASTEST = "the fastest peer"


@dataclass(frozen=True)
class Entrant:
    """A column of a table: one library, run in one way."""

    name: str
    library: str = OURS
    settings: dict[str, Any] = field(default_factory=dict)
    environment: dict[str, str] = field(default_factory=dict)
    one_thread: bool = False
    shape: str | None = None  # see inputs.reshaped
    trial: str | None = None  # in place of the table's

    @property
    def is_peer(self) -> bool:
        return self.library not in (OURS, "numpy")


@dataclass(frozen=True)
class Ratio:
    """A column that divides `over`'s time or memory by `under`'s.

    A row's target is that of the first key of `targets` that its label holds, if any.
    """

    title: str
    over: str = FASTEST
    under: str = OURS
    targets: dict[str, float] = field(default_factory=dict)
    at_most: bool = False
    quantity: str = "seconds"

    def target(self, label: str) -> float | None:
        return next((target for key, target in self.targets.items() if key in label), None)


@dataclass(frozen=True)
class Job:
    """What the entrants of one round all work on."""

    table: "Table"
    corpus: str | None
    vocabulary: str | None
    variant: str | None
    threads: int | None = None  # by default, one for each core

    @property
    def label(self) -> str:
        names = [Path(name).name for name in (self.corpus, self.vocabulary) if name]
        threads = f"{self.threads} thread{'s' * (self.threads > 1)}" if self.threads else None
        return ", ".join(filter(None, [*names, self.variant, threads]))


@dataclass(frozen=True)
class Table:
    name: str
    trial: str
    entrants: Sequence[Entrant]
    ratios: Sequence[Ratio] = ()
    corpora: Sequence[str] = ("english",)
    vocabularies: Sequence[str] = ("gpt2",)
    settings: dict[str, Any] = field(default_factory=dict)
    # Further rows, each with its own settings. The setting "shape" picks a form of the corpus.
    variants: dict[str, dict[str, Any]] = field(default_factory=dict)
    threads: Sequence[int] = ()  # a row for each
    shows_memory: bool = False
    timed: bool = True  # if not, one round is enough, and every peer runs to its end

    def jobs(
        self, corpora: Sequence[str], vocabularies: Sequence[str], threads: Sequence[int] = ()
    ) -> Iterator[Job]:
        """The usual jobs, or where the table takes any, those of the corpora and vocabularies given."""
        unused: Sequence[str | None] = [None]
        axes = [
            (chosen or usual) if usual else unused
            for chosen, usual in ((corpora, self.corpora), (vocabularies, self.vocabularies))
        ]
        axes.append(list(self.variants) if self.variants else unused)
        counts: Sequence[int | None] = threads or self.threads or [None]
        for (corpus, vocabulary, variant), count in product(product(*axes), counts):
            yield Job(self, corpus, vocabulary, variant, count)
