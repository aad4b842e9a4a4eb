"""From documents to the stream of their pieces' counts."""

from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

from msgspec import structs

from bytemill.corpus import Batch, Corpus, Unit
from bytemill.digests import splitting_digest
from bytemill.errors import InvalidTextError
from bytemill.runtime import training as kernels
from bytemill.runtime.compiling import compile_pattern, compile_pieces
from bytemill.runtime.engine import Splitter
from bytemill.spec import Bpe, Pattern, Spec
from bytemill.training.budget import Budget
from bytemill.training.tallies.blocks import Block
from bytemill.training.tallies.file import Header
from bytemill.training.tallies.spills import Spill, Sum


@dataclass(frozen=True)
class Splitting:
    """How text becomes pieces: by a pattern, or by the steps of a Spec whose model does not matter."""

    steps: Pattern | Spec
    special_tokens: tuple[str, ...] = ()

    @staticmethod
    def like(spec: Spec, special_tokens: tuple[str, ...]) -> "Splitting":
        steps = Spec(Bpe(b"", bytes(4), b"", True), spec.reference, spec.normalizers, spec.splitters)
        return Splitting(structs.replace(steps, added_tokens=spec.added_tokens), special_tokens)

    @cached_property
    def splitter(self) -> Splitter:
        if isinstance(self.steps, Pattern):
            return Splitter(compile_pattern(self.steps, self.special_tokens))
        return Splitter(compile_pieces(self.steps))

    @property
    def left_out(self) -> tuple[str, ...]:
        """The tokens that are not counted where the text spells them."""
        added = () if isinstance(self.steps, Pattern) else self.steps.added_tokens
        return (*self.special_tokens, *(token.content for token in added))

    def header(self) -> Header:
        if isinstance(self.steps, Pattern):
            return Header(pattern=self.steps.source, special_tokens=self.special_tokens)
        return Header(tokenizer=splitting_digest(self.steps), special_tokens=self.special_tokens)

    def __reduce__(self) -> tuple[Any, ...]:
        return Splitting, (self.steps, self.special_tokens)


@dataclass(frozen=True)
class PieceCounter:
    """Counts within a budget."""

    splitting: Splitting
    budget: Budget
    folder: Path | None  # for spills

    def batches(self, corpus: Corpus, threads: int, unit: Unit | None = None) -> Generator[Batch, None, None]:
        """Read a corpus, or one work unit of it."""
        return corpus.batches(
            self.splitting.splitter,
            unit=unit,
            read_ahead=unit is None or threads > 1,
            threads=threads,
            most_decompressors=self.budget.decompressors(threads),
        )

    def count(
        self, batches: Iterable[Batch], corpus: Corpus | None, threads: int, advance: Callable[[int], None]
    ) -> Iterator[Block]:
        """Count all the batches, and return the sorted counts. The tables stay until those are read.

        When the tables fill their budget, they are spilled to disk, and new ones go on from the same task.
        """
        room, threads = self.budget.tables(threads), self.budget.threads(threads)
        pipeline = self.splitting.splitter.pipeline
        spilled, documents = Sum(self.folder), 0
        tallier = kernels.Tallier(pipeline, threads, room)
        for batch in batches:
            task: int | None = 0
            try:
                while (task := tallier.add(batch, task or 0)) is not None:
                    spill = Spill(_drain(tallier), self.folder)
                    tallier = kernels.Tallier(pipeline, threads, room)
                    spilled.add(spill)
            except InvalidTextError as error:
                in_order = InvalidTextError(documents + error.document, error.offset)
                raise corpus.explain(error, batch) if corpus else in_order from None
            documents += len(batch)
            advance(batch.progress if corpus else int((batch.ends - batch.starts).sum()))
        spilled.add(_drain(tallier))
        return spilled.total()


def _drain(tallier: kernels.Tallier) -> Iterator[Block]:
    tallier.sort()
    return map(Block.of, chain.from_iterable(iter(tallier.next_blocks, [])))
