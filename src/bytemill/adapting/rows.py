"""Which of a model's rows make up each row of the new one."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import msgspec
import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from bytemill import vocabulary
from bytemill.adapting.parts import LongestFirst
from bytemill.adapting.safetensors import as_floats, as_stored
from bytemill.runtime.compiling import compile_spec, normalize
from bytemill.runtime.engine import Engine
from bytemill.spec import Bpe, PrefixSpace, Prepend, Spec, Unigram, WordPiece
from bytemill.tokenizer import Tokenizer
from bytemill.tokenizer.matching import matching_ids, token_texts

_VALUES_AT_ONCE = 1 << 19
Speller = Callable[[bytes], list[int]]


class RowMap:
    """A kept token has its old row, and a new one the mean of the rows of the old tokens of its text.

    An id that has neither, such as a gap in the ids, has the mean of all the old tokens' rows.
    """

    def __init__(self, old: Tokenizer, new: Tokenizer, old_rows: int) -> None:
        self.old_tokens = min(old.vocab_size, old_rows)  # Any further rows are padding.
        matches = {id: was for id, was in matching_ids(old, new).items() if was < old_rows}
        self.kept = [matches.get(id) for id in range(new.vocab_size)]  # for each new id, its old one
        self.new_ids = {was: id for id, was in matches.items()}
        self.means: dict[int, list[int]] = {}
        if unmatched := [id for id, was in enumerate(self.kept) if was is None]:
            spell, texts = _speller(old.spec, old_rows), token_texts(new)
            self.means = {id: spell(texts[id]) if texts.get(id) else [] for id in unmatched}

    def keep_padding(self, row: int) -> int:
        """Carry over a row that is no token's, after all others. Returns its new id."""
        self.new_ids[row] = len(self.kept)
        self.kept.append(row)
        return self.new_ids[row]

    def to_json(self) -> bytes:
        return msgspec.json.encode({"version": 1, "old_ids": self.kept, "means": self.means}) + b"\n"

    def rows(self, old: NDArray[Any], dtype: str) -> Iterator[NDArray[Any]]:
        """Yields the new rows in blocks. `old` has a row for each old id."""
        step = max(1, _VALUES_AT_ONCE // max(1, old[0].size))

        @cache
        def mean_of_all() -> NDArray[np.float64]:
            total = np.zeros(old.shape[1:])
            for start in range(0, self.old_tokens, step):
                total += as_floats(old[start : min(start + step, self.old_tokens)], dtype).sum(axis=0)
            return total / self.old_tokens

        for start in range(0, len(self.kept), step):
            kept = self.kept[start : start + step]
            block = old[[was or 0 for was in kept]]
            for id, was in enumerate(kept, start):
                if was is None:
                    ids = self.means[id]
                    mean = as_floats(old[ids], dtype).mean(axis=0) if ids else mean_of_all()
                    block[id - start] = as_stored(np.atleast_1d(mean), dtype).reshape(old.shape[1:])
            yield block


def _speller(spec: Spec, rows: int) -> Speller:
    """Returns what gives the ids of a token's text, as in the middle of a text: no space is put before it."""
    spec = structs.replace(
        spec,
        added_tokens=tuple(token for token in spec.added_tokens if token.id < rows),
        normalizers=tuple(step for step in spec.normalizers if not isinstance(step, Prepend)),
        splitters=tuple(step for step in spec.splitters if not isinstance(step, PrefixSpace)),
    )
    of_text, of_bytes = _text_speller(spec), cache(lambda: _bytes_speller(spec))

    def spell(data: bytes) -> list[int]:
        try:
            ids = of_text(data.decode())
        except UnicodeError:  # A byte-level token can hold a part of a character.
            ids = of_bytes()(data)
        return [id for id in ids if id < rows]

    return spell


def _encoder(spec: Spec) -> Callable[[str], list[int]]:
    tokenizer = Tokenizer(spec, Engine(compile_spec(spec)))
    return tokenizer.encode_list


def _text_speller(spec: Spec) -> Callable[[str], list[int]]:
    model = spec.model
    if mark := spec.space_mark:
        # The pipeline would put a mark before the text, or take one from its start.
        encode = _encoder(Spec(model))
        return lambda text: encode(
            mark.join(normalize(spec.normalizers, word) for word in text.split(" ")).replace(" ", mark)
        )
    encode = _encoder(spec)
    if not isinstance(model, WordPiece):
        return encode
    words = LongestFirst(model, {id: token for id, token in enumerate(model.tokens()) if token})

    def spell(text: str) -> list[int]:
        rest_of_word = normalize(spec.normalizers, text).encode() if text[0].isalnum() else b""
        return words.spelled(rest_of_word, True, range(model.size)) or encode(text)

    return spell


def _bytes_speller(spec: Spec) -> Speller:
    model = spec.model
    if model.byte_level:
        # The kernels take only UTF-8. So this is the same model, with a character for each byte.
        data, bounds = vocabulary.flatten([vocabulary.spell(token).encode() for token in model.tokens()])
        twin = structs.replace(model, token_data=data, token_bounds=bounds.tobytes(), byte_level=False)
        encode = _encoder(Spec(twin))
        return lambda data: encode(vocabulary.spell(data))
    of_text, fallback = _text_speller(spec), model.byte_fallback if isinstance(model, Bpe | Unigram) else ()

    def spell(data: bytes) -> list[int]:
        try:
            return of_text(data.decode()) if data else []
        except UnicodeDecodeError as error:
            stray = [fallback[byte] for byte in data[error.start : error.end] if fallback]
            return spell(data[: error.start]) + [id for id in stray if id >= 0] + spell(data[error.end :])

    return spell
