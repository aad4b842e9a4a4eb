"""The tables of a BPE model."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bytemill.compiler import tables
from bytemill.compiler.codes import CODES, Flags, code_table
from bytemill.errors import UnsupportedError
from bytemill.spec import Bpe
from bytemill.vocabulary import NO_TOKEN, flatten, head_start, joined_bytes, merge_table, reachable_merges

_NEVER_IN_TEXT = [0xC0, 0xC1, *range(0xF5, 0x100)]


class Merges(NamedTuple):
    rows: NDArray[np.uint32]  # in a plain model, only those that some text reaches
    joins: Flags | None  # If given, no merge crosses from byte x to byte y unless joins[x, y].
    # The pieces that are one token although the merges would make something else of them.
    whole_pieces: dict[bytes, int]

    def joins_for_cuts(self) -> Flags | None:
        """Returns the joins by which a piece may be cut, or None if it could be a token as a whole."""
        return None if self.whole_pieces else self.joins


class BpeCompiler:
    """Compiles in two steps, since the compiling of cuts waits for the first and can run beside the second.

    With `parts_characters`, a piece may end within a character, which the head start would read whole.
    """

    def __init__(self, model: Bpe, *, parts_characters: bool = False) -> None:
        if max(model.size, len(model.merges)) >= NO_TOKEN:
            raise UnsupportedError(f"the model is over the limit of {NO_TOKEN - 1:,} ids or merges")
        self._model, self._letters = model, _letters(model)
        self._fallback = np.array([NO_TOKEN if id < 0 else id for id in model.byte_fallback], np.uint32)
        missing = _missing_bytes(self._letters) if model.byte_level else []
        if missing and model.byte_fallback:
            raise UnsupportedError(
                "byte_fallback in a byte-level model that lacks some bytes is not supported"
            )
        # In a plain model, a token is only ever made of the letters that spell it.
        self._plain = len(self._letters) == 1 and not _merges_any(model, _standing_in(model))
        self._has_head_start = (
            self._plain
            and model.byte_level
            and not parts_characters
            and (model.unknown is None or not missing)
        )
        lacks_letters = bool(missing) if model.byte_level else min(model.byte_fallback, default=-1) < 0
        self.may_drop = lacks_letters and model.unknown is None

    def merges(self) -> Merges:
        rows = reachable_merges(self._model) if self._plain else self._model.merges
        return Merges(rows, self._joins(rows) if self._plain else None, self._whole_pieces(rows))

    def _joins(self, merges: NDArray[np.uint32]) -> Flags:
        byte_level, joins = self._model.byte_level, joined_bytes(self._model, merges)
        if byte_level or not len(self._fallback) or (self._fallback == NO_TOKEN).any():
            # What is dropped lets its neighbours meet, and what is unknown may fuse.
            doubtful = (self._letters[0][:256] == NO_TOKEN) | (
                np.arange(256) >= (256 if byte_level else 0x80)
            )
            joins[doubtful] = joins[:, doubtful] = True
        return joins

    def _whole_pieces(self, merges: NDArray[np.uint32]) -> dict[bytes, int]:
        model, letters = self._model, self._letters[0]
        if not model.ignore_merges:
            return {}
        apart = np.diff(model.bounds) > 0
        apart[list(model.unmatchable)] = False
        if self._plain:
            apart[merges[:, 2]] = apart[letters[letters != NO_TOKEN]] = False
        return _by_spelling(model, apart)

    def table(self, merges: Merges) -> tables.Bpe:
        model, (rows, joins, whole_pieces) = self._model, merges
        data, bounds = flatten(list(whole_pieces))
        return tables.Bpe(
            merge_table(rows),
            model.byte_level,
            tuple(map(code_table, self._letters)),
            self._fallback.tobytes(),
            model.continuing_prefix,
            model.end_of_word_suffix,
            NO_TOKEN if model.unknown is None else model.unknown,
            model.fuse_unknown,
            (data, bounds.tobytes(), np.array([*whole_pieces.values()], np.uint32).tobytes()),
            *(head_start(model, rows, self._letters[0]) if self._has_head_start else (b"", b"", b"", b"")),
            b"" if joins is None else np.packbits(joins, bitorder="little").tobytes(),
        )


def _standing_in(model: Bpe) -> list[int]:
    """Returns the tokens that stand in for other text than their own."""
    return [
        id for id in (*model.byte_fallback, *model.unmatchable, model.unknown) if id is not None and id >= 0
    ]


def _merges_any(model: Bpe, ids: list[int]) -> bool:
    if not ids:
        return False
    chosen = np.zeros(model.size, bool)
    chosen[ids] = True
    return bool(chosen[model.merges[:, 0]].any() or chosen[model.merges[:, 1]].any())


def _by_spelling(model: Bpe, chosen: Flags) -> dict[bytes, int]:
    ids = np.flatnonzero(chosen)
    spans = zip(ids.tolist(), model.bounds[ids].tolist(), model.bounds[ids + 1].tolist(), strict=True)
    return {model.token_data[start:end]: id for id, start, end in spans}


def _letters(model: Bpe) -> list[NDArray[np.uint32]]:
    """Returns the id of each letter, which is a byte in a byte-level model and a character in any other.

    With affixes there are four tables: for a first letter, an only one, a middle one and a last one.
    """
    prefix, suffix = model.continuing_prefix, model.end_of_word_suffix
    short = np.diff(model.bounds) <= len(prefix) + len(suffix) + (1 if model.byte_level else 4)
    short[list(model.unmatchable)] = False
    tokens = _by_spelling(model, short)
    all_letters = []
    for start in (b"", prefix) if prefix or suffix else (b"",):
        for end in (b"", suffix) if prefix or suffix else (b"",):
            letters = np.full(256 if model.byte_level else CODES, NO_TOKEN, np.uint32)
            for token, id in tokens.items():
                if token.startswith(start) and token.endswith(end):
                    middle = token[len(start) : len(token) - len(end)]
                    if len(letter := middle.decode("latin-1" if model.byte_level else "utf-8")) == 1:
                        letters[ord(letter)] = id
            all_letters.append(letters)
    return all_letters


def _missing_bytes(letters: list[NDArray[np.uint32]]) -> list[int]:
    """Returns the bytes that have no token, or none if no text can have any of them."""
    missing = np.flatnonzero((np.array(letters) == NO_TOKEN).any(axis=0)).tolist()
    return missing if set(missing).difference(_NEVER_IN_TEXT) else []


def token_lengths(model: Bpe) -> bytes:
    """Returns how many bytes of a piece each token covers, with 0 for one that stands in for other text."""
    if model.continuing_prefix or model.end_of_word_suffix:
        return b""
    lengths = np.diff(model.bounds)
    standing_in = _standing_in(model)
    if _merges_any(model, standing_in):
        return b""
    lengths[standing_in] = 0
    return np.where(lengths < 256, lengths, 0).astype(np.uint8).tobytes()
