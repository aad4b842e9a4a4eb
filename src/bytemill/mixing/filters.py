"""The steps of a mix that remove documents, in their order.

1. `where` comes first, so that a document that fails it does not take the place of a copy that meets it.
2. `dedup` comes next, so that each text is searched and reported once.
3. `decontaminate`.

All come before the validation split is taken, so that it is made of what training is made of.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bytemill.errors import Error, option
from bytemill.mixing.duplicates import without_duplicates
from bytemill.mixing.lists import DocumentList, Planner
from bytemill.mixing.sources import Sources
from bytemill.shards import kept_tokenizer
from bytemill.shards.manifest import LeftOut
from bytemill.support.background import Background

if TYPE_CHECKING:
    from bytemill.corpus import Documents
    from bytemill.mixing.benchmarks import Benchmarks
    from bytemill.mixing.conditions import Condition
    from bytemill.tokenizer import Tokenizer


@dataclass(frozen=True)
class Matches:
    """The lines of JSON that say which document matched which benchmark. They are attached to these lists."""

    lists: Sequence[DocumentList]

    def blocks(self) -> Iterator[memoryview]:
        for data in (listed.attached(np.uint8) for listed in self.lists):
            for start in range(0, data.size, 1 << 22):
                yield data.read(start, min(data.size, start + (1 << 22))).data


class Filtered(NamedTuple):
    lists: list[DocumentList]
    left_out: list[LeftOut]
    matches: Matches | None


@dataclass(frozen=True)
class Filters:
    conditions: "Sequence[Condition | None]"  # one for each source
    dedup: bool
    benchmarks: "Benchmarks | None"
    tokenizer: "Tokenizer | None"  # if any step needs texts

    def settings(self) -> dict[str, Any]:
        settings: dict[str, Any] = {}
        if any(self.conditions):
            settings["where"] = [condition and condition.text for condition in self.conditions]
        if self.dedup:
            settings["dedup"] = True
        if self.benchmarks:
            settings["decontaminate"] = self.benchmarks.settings()
        return settings

    def run(self, planner: Planner, sources: Sources, hash_seed: int | None, whole_only: bool) -> Filtered:
        """Lists the documents that are left. If there is a seed, they have the hashes of their ids."""
        if self.dedup and hash_seed is None:
            hash_seed = 0
        lists, left_out = sources.listed(planner, hash_seed, whole_only, self.conditions)
        for source, condition, listed in zip(sources.opened, self.conditions, lists, strict=True):
            if condition and not listed.tokens:
                raise Error(f"{option('where')} {condition.text!r} leaves nothing of {source.folder}")
        matches = None
        if self.dedup:
            lists, before = without_duplicates(planner, lists, sources.ids_only()), lists
            left_out += _removed("dedup", before, lists)
        if self.benchmarks and self.tokenizer:
            from bytemill.mixing.texts import without_matches

            lists, before = without_matches(planner, sources, lists, self.tokenizer, self.benchmarks), lists
            left_out += _removed("decontaminate", before, lists)
            matches = Matches(lists)
            if not any(listed.tokens for listed in lists):
                raise Error(f"{option('decontaminate')} leaves nothing: every document matches a benchmark")
        return Filtered(lists, left_out, matches)


def _removed(step: str, before: Sequence[DocumentList], after: Sequence[DocumentList]) -> list[LeftOut]:
    return [
        LeftOut(number, step, old.documents - new.documents, old.tokens - new.tokens)
        for number, (old, new) in enumerate(zip(before, after, strict=True))
        if new.documents < old.documents
    ]


def filters_for(
    sources: Sources,
    where: Sequence[str | None],
    dedup: bool,
    decontaminate: "Documents | None",
    tokenizer: "Tokenizer | None",
    holds_out_by_text: bool,
) -> Filters:
    """Checks the options against the sources, and reads the benchmarks."""
    conditions = _conditions(sources, where)
    if decontaminate is not None:
        from bytemill.mixing.benchmarks import Benchmarks
        from bytemill.mixing.letters import folding, letters_of_tokens

        benchmarks = Benchmarks(decontaminate)
        folding()  # It is made once, before both threads ask for it.
        with Background(benchmarks.index) as indexing:
            letters_of_tokens(tokenizer := _tokenizer(sources, tokenizer))
            indexing.result()
        return Filters(conditions, dedup, benchmarks, tokenizer)
    if tokenizer is not None and not holds_out_by_text:
        raise Error(
            f"{option('tokenizer')} is for {option('decontaminate')} and {option('holdout_by', 'text')}"
        )
    return Filters(conditions, dedup, None, _tokenizer(sources, tokenizer) if holds_out_by_text else None)


def _conditions(sources: Sources, texts: Sequence[str | None]) -> "list[Condition | None]":
    if all(text is None for text in texts):
        return [None] * len(texts)
    from bytemill.mixing.conditions import Condition  # It loads pyarrow and sqlglot.

    pairs = zip(texts, sources.opened, strict=True)
    return [None if text is None else Condition(text, source) for text, source in pairs]


def _tokenizer(sources: Sources, given: "Tokenizer | None") -> "Tokenizer":
    """Returns the tokenizer that gives the sources' texts."""
    if given is None:
        return sources.keeper.tokenizer
    if not kept_tokenizer.wrote(given, sources.keeper.manifest):
        raise Error(f"{sources.keeper.folder} was written with another tokenizer than {option('tokenizer')}")
    return given
