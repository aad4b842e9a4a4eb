"""Parity-aware BPE (Foroutan and others, 2025): the worst compressed source chooses each merge."""

import math
import operator
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from numbers import Real

from bytemill.errors import Error, option
from bytemill.runtime import training as kernels
from bytemill.training.tallies.census import Counts
from bytemill.training.tallies.sources import Source

# In the window, a source may have this many times an equal share of the turns.
_MOST_SHARES = 2.0


@dataclass(frozen=True)
class Parity:
    """Either `ratios` or `texts` has an entry for each source, and the other is empty."""

    ratios: list[float]
    texts: list[Source]
    shared_merges: int
    window: int | None

    @staticmethod
    def of(
        parity: Sequence[float] | Sequence[Source] | None,
        sources: int,
        shared_merges: int,
        window: int | None,
    ) -> "Parity | None":
        """Check the options."""
        if parity is None:
            for name, value in (("shared_merges", shared_merges or None), ("parity_window", window)):
                if value is not None:
                    raise Error(f"{option(name)} applies only with {option('parity')}")
            return None
        if isinstance(parity, str | bytes | Real) or len(entries := list(parity)) != sources:
            raise Error(
                f"{option('parity')} takes a ratio or a parallel text for each source, in order, "
                f"and there {'is 1 source' if sources == 1 else f'are {sources} sources'}"
            )
        if sources < 2:
            raise Error(f"{option('parity')} shares merges among several sources, and there is only one")
        ratios = [float(entry) for entry in entries if isinstance(entry, Real)]
        if 0 < len(ratios) < sources:
            raise Error(f"{option('parity')} takes ratios or parallel texts, but not some of each")
        for ratio in ratios:
            if not 0 < ratio < math.inf:
                raise Error(f"a ratio of {option('parity')} must be a number above 0, not {ratio}")
        if operator.index(shared_merges) < 0:
            raise Error(f"{option('shared_merges')} must be at least 0, not {shared_merges}")
        if window is not None and operator.index(window) < 1:
            raise Error(f"{option('parity_window')} must be at least 1, not {window}")
        texts = [] if ratios else [[entry] if isinstance(entry, str | bytes) else entry for entry in entries]
        return Parity(ratios, texts, shared_merges, window)  # type: ignore[arg-type]

    @property
    def tallies(self) -> int:
        """How many the merger keeps apart."""
        return len(self.ratios) + 2 * len(self.texts)

    def turns(self, merger: kernels.Merger, sources: list[Counts]) -> Callable[[int], bytearray]:
        """Returns a function that makes up to so many more merges, as `merger.run` does."""
        merges = self._merges(merger, [float(counts.text) for counts in sources])
        return lambda count: bytearray().join(islice(merges, count))

    def _merges(self, merger: kernels.Merger, sizes: list[float]) -> Iterator[bytearray]:
        for _ in range(self.shared_merges):
            if not (merge := merger.run(1, None)):
                return
            yield merge
        with_pairs = [source for source, size in enumerate(sizes) if size]
        recent: deque[int] = deque()
        turns: Counter[int] = Counter()
        while with_pairs:
            lengths, due = merger.source_lengths(), with_pairs
            if self.window:
                due = [each for each in due if turns[each] / self.window <= _MOST_SHARES / len(sizes)] or due
            # Of sources that are equally badly off, the first has the turn.
            if self.ratios:
                source = min(due, key=lambda each: sizes[each] / lengths[each] / self.ratios[each])
            else:
                source = max(due, key=lengths[len(sizes) :].__getitem__)
            if self.window:
                recent.append(source)
                turns[source] += 1
                if len(recent) > self.window:
                    turns[recent.popleft()] -= 1
            if merge := merger.run(1, source):
                yield merge
            else:
                with_pairs.remove(source)
