"""The steps that go by the documents' texts, which they have from the ids: see letters.py."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import msgspec
import numpy as np

from bytemill import _kernels
from bytemill.errors import Error
from bytemill.jobs.runner import Worker
from bytemill.mixing.benchmarks import Benchmarks
from bytemill.mixing.copying import SourceTokens
from bytemill.mixing.letters import letters_of_tokens
from bytemill.mixing.lists import HASH, START, DocumentList, ListUnit, Made, Planner
from bytemill.mixing.sources import Sources
from bytemill.shards.reader import Shards
from bytemill.storage.names import storable
from bytemill.storage.places import stored_name
from bytemill.tokenizer import Tokenizer

_SMALLEST_UNIT, _LARGEST_UNIT = 1 << 22, 1 << 28  # tokens
_ROWS_AT_ONCE = 1 << 17
_Work = tuple[int, range]  # a source, and some of its listed documents


def without_matches(
    planner: Planner,
    sources: Sources,
    lists: Sequence[DocumentList],
    tokenizer: Tokenizer,
    benchmarks: Benchmarks,
) -> list[DocumentList]:
    """Leaves out the documents that hold a benchmark's passage. Each list has its report's lines attached."""
    benchmarks.refuse_unknown_letters(tokenizer)
    task = _Searcher(lists, sources.ids_only(), tokenizer, benchmarks, sources.opened, sources.first_tokens)
    return planner.run("decontaminating", task, _units("clean", lists))


def with_hashes_of_texts(
    planner: Planner, sources: Sources, lists: Sequence[DocumentList], tokenizer: Tokenizer, seed: int
) -> list[DocumentList]:
    """Gives each document the seeded XXH3-64 of its letters' UTF-8, or of the first 2^20 bytes of that."""
    letters_of_tokens(tokenizer)  # It is made once, before the threads ask for it.
    task = _Hasher(lists, sources.ids_only(), tokenizer, seed % 2**64)
    hashed = planner.run("hashing the texts", task, _units("hashed", lists))
    if unknown := sum(listed.count("unknown") for listed in hashed):
        logging.getLogger("bytemill").warning(
            "%s documents hold the unknown token; where it stands for letters, another tokenizer may put the "
            "document on the other side",
            f"{unknown:,}",
        )
    return hashed


def _units(name: str, lists: Sequence[DocumentList]) -> list[list[ListUnit[_Work]]]:
    size = min(max(sum(listed.tokens for listed in lists) // 256, _SMALLEST_UNIT), _LARGEST_UNIT)
    groups = []
    for number, listed in enumerate(lists):
        edges = {0, listed.documents}
        for token in range(size, listed.tokens, size):
            first, _, bounds = listed.around(token, token)
            edges.add(first + int(bounds.searchsorted(token)))
        parts = (range(*pair) for pair in pairwise(sorted(edges)))
        groups.append(
            [ListUnit(f"{name}-{number}-{part.start}", len(part), (number, part)) for part in parts]
        )
    return groups


@dataclass(frozen=True)
class _Hasher:
    lists: Sequence[DocumentList]
    tokens: SourceTokens
    tokenizer: Tokenizer
    seed: int

    def __call__(self, work: _Work, worker: Worker, counts: Counter[str]) -> Iterator[Made]:
        hasher = _kernels.TextHasher(letters_of_tokens(self.tokenizer), self.seed)
        unknown = self.tokenizer.spec.model.unknown
        for rows in self.lists[work[0]].blocks(work[1], _ROWS_AT_ONCE):
            hashes, lossy = bytearray(), np.zeros(len(rows), bool)
            for window, ids, *_ in map(self.tokens.copy, self.tokens.windows(rows)):
                if unknown is not None:
                    lossy[
                        len(hashes) // 8 + window.ends.searchsorted(np.flatnonzero(ids == unknown), "right")
                    ] = True
                hashes += hasher.add(ids, window.ends)
                worker.advance(0)
            counts["unknown"] += int(lossy.sum())
            yield np.column_stack([rows[:, :HASH], np.frombuffer(hashes, np.int64)])


@dataclass(frozen=True)
class _Searcher:
    lists: Sequence[DocumentList]
    tokens: SourceTokens
    tokenizer: Tokenizer
    benchmarks: Benchmarks
    sources: Sequence[Shards]
    first_tokens: Sequence[int]

    def __call__(self, work: _Work, worker: Worker, _: Counter[str]) -> Iterator[Made]:
        finder = _kernels.PassageFinder(letters_of_tokens(self.tokenizer), self.benchmarks.passages())
        number = work[0]
        source, name = self.sources[number], storable(stored_name(self.sources[number].folder))
        for rows in self.lists[number].blocks(work[1], _ROWS_AT_ONCE):
            clean, done = np.ones(len(rows), bool), 0
            for window, ids, *_others in map(self.tokens.copy, self.tokens.windows(rows)):
                lines = []
                for index, item, words in finder.add(ids, window.ends):
                    clean[done + index] = False
                    document = source.document_at(rows.item(done + index, START) - self.first_tokens[number])
                    line = {"source": name, "document": document, **_origin(source, document)}
                    lines.append(line | self.benchmarks.describe(item, words))
                done += len(window.ends)
                yield memoryview(msgspec.json.Encoder().encode_lines(lines))
            yield rows.compress(clean, axis=0)


def _origin(source: Shards, document: int) -> dict[str, object]:
    try:
        file, record = source.origin(document)
    except Error:  # An earlier bytemill stored none.
        return {"file": None, "record": None}
    return {"file": file, "record": record}
