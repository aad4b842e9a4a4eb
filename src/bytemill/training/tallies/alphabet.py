"""The letters of a tally, from which a vocabulary starts. A letter is a byte or a character."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from bytemill import vocabulary
from bytemill.training.tallies.blocks import Block, Stream

Letter = TypeVar("Letter")

_ENDING, _CONTINUING = 1, 2
_FORMS = 4
# As in SentencePiece, a model that can do without them gives the rarest characters no token of their own.
_COVERAGE = 0.9995


@dataclass(frozen=True)
class Alphabet:
    """Where a model marks words, a letter has several forms, such as "a" and "##a".

    Each form has a key: _FORMS times the letter's code, plus _CONTINUING with the prefix and _ENDING with the
    suffix.
    """

    byte_level: bool
    prefix: bytes = b""
    suffix: bytes = b""

    def keys(self, block: Block) -> tuple[NDArray[np.uint32], NDArray[np.int64]]:
        """Returns the key of each letter of the pieces, and where each piece's keys start."""
        data, offsets, _ = block.trimmed()
        if self.byte_level:
            keys = data * np.uint32(_FORMS)
        else:
            keys = np.frombuffer(data.tobytes().decode().encode("utf-32-le"), np.uint32) * np.uint32(_FORMS)
            offsets = offsets - np.searchsorted(np.flatnonzero(data & 0xC0 == 0x80), offsets)
        if self.prefix:
            keys += _CONTINUING
            keys[offsets[:-1]] -= _CONTINUING
        if self.suffix:
            keys[offsets[1:] - 1] += _ENDING
        return keys, offsets

    def counts(self, tallies: Iterable[Stream], least: int = 0) -> dict[int, int]:
        """Returns how often each key occurs in the pieces of at least that count, the commonest first."""
        totals = np.zeros(0, np.uint64)
        for block in (block for tally in tallies for block in tally):
            keys, offsets = self.keys(block)
            totals = np.pad(totals, (0, max(0, int(keys.max()) + 1 - len(totals))))
            np.add.at(totals, keys, np.repeat(block.counts * (block.counts >= least), np.diff(offsets)))
        found = np.flatnonzero(totals)
        return dict(sorted(zip(found.tolist(), totals[found].tolist(), strict=True), key=lambda row: -row[1]))

    def of_all_bytes(self) -> list[int]:
        """Returns the keys of a byte-level model, in the order in which tokenizers numbers them."""
        present = _CONTINUING * bool(self.prefix) + _ENDING * bool(self.suffix)
        order = np.argsort(vocabulary.ALPHABET).tolist()
        return [_FORMS * byte + form for form in range(_FORMS) if form & present == form for byte in order]

    @staticmethod
    def with_plain_forms(keys: Iterable[int]) -> list[int]:
        """Returns the keys after those of their letters' plain forms, as tokenizers numbers them."""
        forms = set(keys)
        plain = {key - key % _FORMS for key in forms}
        return sorted(plain) + sorted(forms - plain)

    @staticmethod
    def key_of(character: str) -> int:
        return _FORMS * ord(character)

    @staticmethod
    def character(key: int) -> str:
        return chr(key // _FORMS)

    def letter(self, key: int) -> bytes:
        return bytes([key // _FORMS]) if self.byte_level else chr(key // _FORMS).encode()

    def token(self, key: int) -> bytes:
        prefix, suffix = self.prefix if key & _CONTINUING else b"", self.suffix if key & _ENDING else b""
        return prefix + self.letter(key) + suffix


def covering(counts: dict[Letter, int]) -> list[Letter]:
    """Returns the commonest characters that make up _COVERAGE of a text. `counts` is in that order."""
    before = np.cumsum([0.0, *counts.values()])
    return list(counts)[: np.searchsorted(before, _COVERAGE * before[-1])]
