"""A hash of each document's text, which is the same under every tokenizer: see shards/texts.py.

It is the seeded XXH3-64 of the text's remainder, as a little-endian uint64. This rule may never change.
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from bytemill import _kernels
from bytemill.corpus.batch import Offsets
from bytemill.errors import Error, option
from bytemill.mixing.lists import LENGTH, START, ListUnit
from bytemill.mixing.sources import Sources
from bytemill.runtime.letters import letters_of
from bytemill.shards.manifest import TEXTS_SUFFIX
from bytemill.shards.reader import Shards
from bytemill.shards.texts import Remainders, joined, keeps_letters
from bytemill.tokenizer import Tokenizer


class TextHasher:
    """Takes the remainders that a source has stored, or else finds them from its ids."""

    def __init__(self, sources: Sources, tokenizer: Callable[[], Tokenizer], seed: int) -> None:
        self._sources, self._tokens, self._seed = sources.opened, sources.ids_only(), seed % 2**64
        self._tokenizers = [_tokenizer_if_needed(source, tokenizer) for source in sources.opened]

    def __call__(self, unit: ListUnit, done: int, rows: Offsets) -> NDArray[np.uint64]:
        """Returns the hashes of documents that end in the unit's shard, after the first `done` that do."""
        source, hashes = self._sources[unit.group], np.empty(len(rows), np.uint64)
        if tokenizer := self._tokenizers[unit.group]:
            values = self._from_ids(tokenizer, source.manifest.eot, rows)
        else:
            values = _stored(source, unit.number, done, len(rows))
        _kernels.hash_documents(values.view(np.uint32), np.full(len(rows), 2, np.int64), self._seed, hashes)
        return hashes

    def _from_ids(self, tokenizer: Tokenizer, eot: str, rows: Offsets) -> NDArray[np.uint64]:
        before, after = eot in ("before", "both"), eot in ("after", "both")  # These tokens are not text.
        texts = np.column_stack([rows[:, START] + before, rows[:, LENGTH] - before - after, rows[:, START]])
        finder = _kernels.RemainderFinder(_letters_of_tokens(tokenizer))
        return np.frombuffer(
            b"".join(finder.add(run.ids, run.ends) for run in self._tokens.runs(texts)), np.uint64
        )


def _tokenizer_if_needed(source: Shards, tokenizer: Callable[[], Tokenizer]) -> Tokenizer | None:
    by_text, by_ids = option("holdout_by", "text"), option("holdout_by", "ids")
    if source.manifest.has_masks:
        raise Error(
            f"{by_text} would hold out other chats of {source.folder} under another template; "
            f"set some aside before they are encoded, or use {by_ids}"
        )
    if all(shard.name + TEXTS_SUFFIX in shard.files for shard in source.manifest.shards):
        return None
    if not keeps_letters(tokenizer()):
        raise Error(
            f"{by_text} needs the texts of {source.folder}, and its tokenizer can lose letters; mix what "
            f"encode wrote from texts, encode them again if an earlier bytemill did, or use {by_ids}"
        )
    return tokenizer()


@lru_cache(1)
def _letters_of_tokens(tokenizer: Tokenizer) -> _kernels.TokenLetters:
    """Spells each token as the text that it stands for, whatever the decoder would make of it."""
    spec = tokenizer.spec
    spellings = spec.model.tokens() + [b""] * (spec.vocab_size - spec.model.size)
    for token in spec.added_tokens:
        spellings[token.id] = token.content.encode()
    for byte, id in enumerate(getattr(spec.model, "byte_fallback", ())):
        if id >= 0:
            spellings[id] = bytes([byte])
    return letters_of(spellings)


def _stored(source: Shards, number: int, first: int, count: int) -> NDArray[np.uint64]:
    rows, shards = _read(source, number, first, count), source.manifest.shards
    began_earlier = not first
    while began_earlier and number and shards[number - 1].continues:
        number -= 1
        rows[0] = joined(_read(source, number, shards[number].ending, 1)[0], rows[0])
        began_earlier = not shards[number].ending
    return np.ascontiguousarray(rows[:, 0])


def _read(source: Shards, number: int, first: int, count: int) -> Remainders:
    with (source.folder / (source.manifest.shards[number].name + TEXTS_SUFFIX)).open("rb") as file:
        file.seek(16 * first)
        return np.frombuffer(file.read(16 * count), np.uint64).reshape(-1, 2).copy()
