"""From documents to the stream of their pieces' counts."""

from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import Any

from msgspec import structs

from bytemill.corpus import Batch, Corpus, Cuts, Unit
from bytemill.digests import splitting_digest
from bytemill.errors import InvalidTextError
from bytemill.runtime import training as kernels
from bytemill.runtime.compiling import compile_pattern, compile_pieces
from bytemill.runtime.engine import Splitter
from bytemill.spec import Bpe, Pattern, Spec, Split
from bytemill.training.budget import Budget
from bytemill.training.tallies.blocks import Block
from bytemill.training.tallies.file import Header
from bytemill.training.tallies.sentences import CommonCuts, marked
from bytemill.training.tallies.spills import Spill, Sum
from bytemill.vocabulary import special_tokens_at

_NO_MODEL = Bpe(b"", bytes(4), b"", True)


@dataclass(frozen=True)
class Splitting:
    """How text becomes pieces: by a pattern, or by the steps of a Spec whose model does not matter.

    With `sentences`, the text is also split by that alone, and the tally has both kinds of pieces.
    """

    steps: Pattern | Spec
    special_tokens: tuple[str, ...] = ()
    sentences: Split | None = None

    @staticmethod
    def like(spec: Spec, special_tokens: tuple[str, ...]) -> "Splitting":
        steps = Spec(_NO_MODEL, spec.reference, spec.normalizers, spec.splitters)
        return Splitting(structs.replace(steps, added_tokens=spec.added_tokens), special_tokens)

    @cached_property
    def splitter(self) -> Splitter:
        if isinstance(self.steps, Pattern):
            return Splitter(compile_pattern(self.steps, self.special_tokens))
        return Splitter(compile_pieces(self.steps))

    @cached_property
    def sentence_splitter(self) -> Splitter | None:
        if self.sentences is None:
            return None
        tokens = special_tokens_at((token, id) for id, token in enumerate(self.special_tokens))
        return Splitter(compile_pieces(Spec(_NO_MODEL, splitters=(self.sentences,), added_tokens=tokens)))

    @property
    def cuts(self) -> Cuts:
        return CommonCuts(self.splitter, self.sentence_splitter) if self.sentence_splitter else self.splitter

    @property
    def left_out(self) -> tuple[str, ...]:
        """The tokens that are not counted where the text spells them."""
        added = () if isinstance(self.steps, Pattern) else self.steps.added_tokens
        return (*self.special_tokens, *(token.content for token in added))

    def header(self) -> Header:
        if isinstance(self.steps, Pattern):
            second = (
                splitting_digest(Spec(_NO_MODEL, splitters=(self.sentences,))) if self.sentences else None
            )
            return Header(pattern=self.steps.source, tokenizer=second, special_tokens=self.special_tokens)
        return Header(tokenizer=splitting_digest(self.steps), special_tokens=self.special_tokens)

    def __reduce__(self) -> tuple[Any, ...]:
        return Splitting, (self.steps, self.special_tokens, self.sentences)


@dataclass(frozen=True)
class PieceCounter:
    """Counts within a budget."""

    splitting: Splitting
    budget: Budget
    folder: Path | None  # for spills

    def batches(self, corpus: Corpus, threads: int, unit: Unit | None = None) -> Generator[Batch, None, None]:
        """Read a corpus, or one work unit of it."""
        return corpus.batches(
            self.splitting.cuts,
            unit=unit,
            read_ahead=unit is None or threads > 1,
            threads=threads,
            most_decompressors=self.budget.decompressors(threads),
        )

    def count(
        self, batches: Iterable[Batch], corpus: Corpus | None, threads: int, advance: Callable[[int], None]
    ) -> Iterator[Block]:
        """Count all the batches, and return the sorted counts. The tables stay until those are read."""
        splitters = list(filter(None, (self.splitting.splitter, self.splitting.sentence_splitter)))
        room, threads = self.budget.tables(threads), self.budget.threads(threads, len(splitters))
        kinds = [_Tables(splitter, threads, room // len(splitters), self.folder) for splitter in splitters]
        documents = 0
        for batch in batches:
            try:
                for tables in kinds:
                    tables.add(batch)
            except InvalidTextError as error:
                in_order = InvalidTextError(documents + error.document, error.offset)
                raise corpus.explain(error, batch) if corpus else in_order from None
            documents += len(batch)
            advance(batch.progress if corpus else int((batch.ends - batch.starts).sum()))
        return chain(kinds[0].total(), *(map(marked, tables.total()) for tables in kinds[1:]))


class _Tables:
    """The counts of one kind of pieces. Tables that fill their room are spilled, and new ones go on."""

    def __init__(self, splitter: Splitter, threads: int, room: int, folder: Path | None) -> None:
        self._new_tallier = partial(kernels.Tallier, splitter.pipeline, threads, room)
        self._tallier, self._spilled, self._folder = self._new_tallier(), Sum(folder), folder

    def add(self, batch: Batch) -> None:
        task: int | None = 0
        while (task := self._tallier.add(batch, task or 0)) is not None:
            spill = Spill(_drain(self._tallier), self._folder)
            self._tallier = self._new_tallier()
            self._spilled.add(spill)

    def total(self) -> Iterator[Block]:
        self._spilled.add(_drain(self._tallier))
        return self._spilled.total()


def _drain(tallier: kernels.Tallier) -> Iterator[Block]:
    tallier.sort()
    return map(Block.of, chain.from_iterable(iter(tallier.next_blocks, [])))
