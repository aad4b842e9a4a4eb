"""From documents to the stream of their pieces' counts."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

from msgspec import msgpack, structs

from bytemill.compiler.tables import Pipeline
from bytemill.corpus import Batch, Corpus, Cuts, Documents, Driver, SharedCuts, Unit
from bytemill.corpus.documents import as_batches
from bytemill.digests import splitting_digest
from bytemill.runtime import store
from bytemill.runtime import training as kernels
from bytemill.runtime.engine import Splitter
from bytemill.spec import Bpe, Pattern, Spec, Split
from bytemill.training.budget import MB, Budget
from bytemill.training.tallies.blocks import Block
from bytemill.training.tallies.file import Header
from bytemill.training.tallies.sentences import marked
from bytemill.training.tallies.spills import Spill, Sum
from bytemill.vocabulary import keep_matches, special_tokens_at

NO_MODEL = Bpe(b"", bytes(4), b"", True)


@dataclass(frozen=True)
class Splitting:
    """How text becomes pieces: by the steps of a Spec whose model does not matter.

    With `sentences`, the text is also split by that alone, and the tally has both kinds of pieces.
    """

    steps: Spec
    special_tokens: tuple[str, ...]
    pattern: str | None = None  # if that is all the steps
    sentences: Split | None = None

    @staticmethod
    def like(spec: Spec, special_tokens: tuple[str, ...]) -> "Splitting":
        steps = Spec(NO_MODEL, spec.reference, spec.normalizers, spec.splitters)
        return Splitting(structs.replace(steps, added_tokens=spec.added_tokens), special_tokens)

    @staticmethod
    def by(
        split: Split | Pattern, names: tuple[str, ...] = (), sentences: Split | None = None
    ) -> "Splitting":
        splitters, pattern = (
            ((split,), None) if isinstance(split, Split) else (keep_matches(split), split.source)
        )
        tokens = special_tokens_at((name, id) for id, name in enumerate(names))
        return Splitting(Spec(NO_MODEL, splitters=splitters, added_tokens=tokens), names, pattern, sentences)

    @cached_property
    def splitter(self) -> Splitter:
        """Compiling takes as long as counting 25 MB, or 80 MB for BERT, so the cache keeps the tables."""
        name = store.name_of("pieces", msgpack.encode(self.steps))
        if (pipeline := store.read(name, Pipeline)) is None:
            from bytemill.runtime.compiling import compile_pieces

            pipeline = compile_pieces(self.steps)
            if set(self.left_out) == set(self.special_tokens):  # A tokenizer's own words may be private.
                store.write(name, pipeline)
        return Splitter(pipeline)

    @cached_property
    def sentence_splitter(self) -> Splitter | None:
        return Splitting.by(self.sentences, self.special_tokens).splitter if self.sentences else None

    @cached_property
    def has_sentences(self) -> bool:
        """Whether `steps` leave pieces that are longer than words, nearly all of which occur only once."""
        tallier = kernels.Tallier(self.splitter.pipeline, 1, 16 * MB)
        tallier.add(next(as_batches(["one two three"])), 0, 1)
        return 0 < sum(len(block.counts) for block in _drain(tallier)) < 3

    @property
    def cuts(self) -> Cuts:
        return (
            SharedCuts([self.splitter, self.sentence_splitter]) if self.sentence_splitter else self.splitter
        )

    @property
    def left_out(self) -> tuple[str, ...]:
        """The tokens that are not counted where the text spells them."""
        return (*self.special_tokens, *(token.content for token in self.steps.added_tokens))

    def header(self) -> Header:
        steps = Splitting.by(self.sentences).steps if self.sentences else None if self.pattern else self.steps
        digest = splitting_digest(steps) if steps else None
        return Header(pattern=self.pattern, tokenizer=digest, special_tokens=self.special_tokens)

    def __reduce__(self) -> tuple[Any, ...]:
        return Splitting, (self.steps, self.special_tokens, self.pattern, self.sentences)


@dataclass(frozen=True)
class PieceCounter:
    """Counts within a budget."""

    splitting: Splitting
    budget: Budget
    folder: Path | None  # for spills

    def count(
        self, documents: Documents, threads: int, advance: Callable[[int], None], unit: Unit | None = None
    ) -> Iterator[Block]:
        """Counts the documents, or one unit of a corpus. The tables stay until the sorted counts are read."""
        splitters = list(filter(None, (self.splitting.splitter, self.splitting.sentence_splitter)))
        threads = self.budget.threads(threads, len(splitters))
        room, size = self.budget.tables(threads) // len(splitters), self.budget.batch_size(threads)
        kinds = [_Tables(splitter, threads, room, self.folder) for splitter in splitters]

        def work(batch: Batch, share: int) -> int:
            for tables in kinds:
                tables.add(batch, share)
            return batch.progress if isinstance(documents, Corpus) else int((batch.ends - batch.starts).sum())

        with Driver(threads) as driver:
            for done in driver.run(documents, work, self.splitting.cuts, unit=unit, size=size):
                advance(done.result)
        return chain(kinds[0].total(), *(map(marked, tables.total()) for tables in kinds[1:]))


class _Tables:
    """The counts of one kind of pieces. A thread's tables that fill their room are spilled to disk."""

    def __init__(self, splitter: Splitter, threads: int, room: int, folder: Path | None) -> None:
        self._tallier = kernels.Tallier(splitter.pipeline, threads, room)
        self._spilled, self._folder, self._spilling = Sum(folder), folder, threading.Lock()

    def add(self, batch: Batch, threads: int) -> None:
        """Any number of threads may call this at once."""
        task: int | None = 0
        while (task := self._tallier.add(batch, task or 0, threads)) is not None:
            self._spill(_drain(self._tallier.take_full()))

    def _spill(self, blocks: Iterator[Block]) -> None:
        with self._spilling:
            self._spilled.add(Spill(blocks, self._folder))

    def total(self) -> Iterator[Block]:
        self._spilled.add(_drain(self._tallier))
        return self._spilled.total()


def _drain(tallier: kernels.Tallier) -> Iterator[Block]:
    tallier.sort()
    return map(Block.of, chain.from_iterable(iter(tallier.next_blocks, [])))
