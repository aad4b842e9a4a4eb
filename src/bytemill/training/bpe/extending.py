"""Extending a tokenizer with more merges."""

import re
from collections.abc import Sequence

import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from bytemill import formats, vocabulary
from bytemill.errors import Error, UnsupportedError
from bytemill.spec import Bpe, Metaspace, Pattern, Replace, Spec, Split
from bytemill.training.bpe.origins import Merges, Start, Ties, as_pieces, encoded_by
from bytemill.training.tallies.alphabet import Alphabet, covering
from bytemill.training.tallies.blocks import Stream
from bytemill.training.tallies.counter import Splitting


class FromTokenizer:
    """New ids follow the old: characters (in a model of those), then merges, then special tokens."""

    has_sentences = False

    def __init__(self, base: Spec, special_tokens: tuple[str, ...], ties: str) -> None:
        if not isinstance(base.model, Bpe):
            raise UnsupportedError(f"a {type(base.model).__name__} model cannot be extended, only BPE")
        if base.model.continuing_prefix or base.model.end_of_word_suffix:
            raise UnsupportedError("a tokenizer that marks words with a prefix or suffix cannot be extended")
        self.base, self.model = base, base.model
        known = {token.content for token in base.added_tokens}
        self.special_tokens = tuple(token for token in special_tokens if token not in known)
        self.names = (*known, *self.special_tokens)
        self.ties = Ties.GREATEST_BYTES if ties == "bytes" else Ties.IDS
        self.fixed_ids = base.vocab_size + len(self.special_tokens)
        self.tokens = base.model.tokens() + [b""] * (base.vocab_size - base.model.size)
        for token in self.special_tokens:
            if set(as_pieces((token,), base.model.byte_level)).intersection(self.tokens):
                raise Error(
                    f"{token!r} cannot be a new special token, since the tokenizer has it as a plain one"
                )
        counted = self._with_special_tokens(structs.replace(base, splitters=base.splitters + _words(base)))
        self.splitting = Splitting.like(counted, self.special_tokens)

    def _with_special_tokens(self, spec: Spec) -> Spec:
        first = max(spec.vocab_size, self.base.vocab_size)
        new = vocabulary.special_tokens_at((token, id) for id, token in enumerate(self.special_tokens, first))
        return structs.replace(spec, added_tokens=spec.added_tokens + new)

    def _model(self, tokens: list[bytes], merges: NDArray[np.uint32]) -> Bpe:
        data, bounds = vocabulary.flatten(tokens)
        rows = self.model.merge_data + merges.tobytes()
        return structs.replace(self.model, token_data=data, token_bounds=bounds.tobytes(), merge_data=rows)

    def start(self, tallies: Sequence[Stream], least: int, room: int) -> Start:
        model = self.model
        forbidden = [*filter(None, self.tokens), *as_pieces(self.names, model.byte_level)]
        if not model.byte_level:
            alphabet, known = Alphabet(byte_level=False), set(forbidden)
            characters = map(alphabet.letter, covering(alphabet.counts(tallies, least)))
            self.tokens += [character for character in characters if character not in known][: room // 2]
        spellings = self.tokens.copy()
        special = (token.id for token in self.base.added_tokens if token.special)
        for id in (*model.unmatchable, *model.byte_fallback, *special, model.unknown):
            if id is not None and id >= 0:
                spellings[id] = b""
        symbols = encoded_by(self._model(self.tokens, np.empty(0, np.uint32)), threads=1)
        return Start(spellings, forbidden, symbols, len(spellings) + len(self.special_tokens), self.ties)

    def finish(self, merges: Merges) -> Spec:
        tokens = self.tokens.copy()
        for left, right, _ in merges.tolist():
            tokens.append(tokens[left] + tokens[right])
        steps, first_rank = np.arange(len(merges)), int(self.model.merges[:, 3].max(initial=0)) + 1
        rows = np.column_stack([merges, first_rank + steps]).astype(np.uint32)
        return self._with_special_tokens(structs.replace(self.base, model=self._model(tokens, rows)))


def _words(spec: Spec) -> tuple[Split, ...]:
    """Returns a split into words for a tokenizer that only marks spaces, since SentencePiece trains so."""
    for step in (*spec.normalizers, *spec.splitters):
        match step:
            case Replace(Pattern(" ", "literal"), mark) | Metaspace(mark, split=False) if len(mark) == 1:
                return (Split(Pattern(f"{re.escape(mark)}+", "tiktoken"), "merged_with_next"),)
    return ()


def why_not_saved(extended: Spec) -> str | None:
    """Returns why a tokenizer could not be saved once extended: only a tokenizer.json holds new merges."""
    try:
        formats.to_json(extended)
    except UnsupportedError as error:
        return f"{error}. Extend the model's tokenizer.json"
    return None
