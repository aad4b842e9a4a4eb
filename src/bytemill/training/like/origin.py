"""Training a new vocabulary for a tokenizer's pipeline and its kind of model."""

import re
from collections.abc import Sequence

import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from bytemill import vocabulary
from bytemill.errors import Error, UnsupportedError, option
from bytemill.formats.extras import Extras
from bytemill.spec import Bpe, Spec, Unigram, WordLevel
from bytemill.training.bpe.origins import NO_MERGES, Merges, Start, Ties, with_merged
from bytemill.training.bpe.token_rules import TokenRule, at_most
from bytemill.training.like import sentencepiece
from bytemill.training.like.layout import Layout
from bytemill.training.tallies.alphabet import Alphabet, covering
from bytemill.training.tallies.blocks import Block, Stream
from bytemill.training.tallies.counter import Splitting

# tokenizers matches a byte token's name in a text, as it does any token of a Unigram model. With this score,
# and with a token for each of these characters, it finds a better way to spell that name.
_BYTE_SCORE = -1024.0
_IN_BYTE_NAMES = "<>x0123456789ABCDEF"


class Like:
    """Ids go to the tokens of the `Layout`, then to the letters, the merges, and its appended tokens.

    A SentencePiece model is trained by that library's rules, and any other as tokenizers would train it.
    """

    def __init__(self, spec: Spec, special_tokens: tuple[str, ...], *, any_size: bool = False) -> None:
        """With `any_size`, the vocabulary grows past its size if the letters need that, as in tokenizers."""
        model = self._model = spec.model
        if isinstance(model, WordLevel):
            raise UnsupportedError("a WordLevel model cannot be trained, only BPE, WordPiece and Unigram")
        self.byte_level, self.is_unigram = model.byte_level, isinstance(model, Unigram)
        self._any_size = any_size
        self._by_sentencepiece = spec.reference == "sentencepiece" or Extras.of(spec).also_sentencepiece
        self._as_tokenizers = isinstance(model, Bpe) and not self._by_sentencepiece
        prefix = b"" if isinstance(model, Unigram) else model.continuing_prefix
        suffix = model.end_of_word_suffix if isinstance(model, Bpe) else b""
        self._alphabet = Alphabet(model.byte_level, prefix, suffix)
        self.layout = Layout(spec, special_tokens, as_transformers=self._as_tokenizers)
        self.names = tuple(token.content for token in (*self.layout.added_tokens, *self.layout.appended))
        self._required = self._required_letters()  # which the vocabulary has whatever the text
        self._tokens: list[bytes] = []  # of the latest start
        self.fixed_ids = len(self.layout.ids) + len(self._new(self._required)) + len(self.layout.appended)

        left_out = [token for token in self.layout.added_tokens if token.content in special_tokens]
        steps = structs.replace(spec, added_tokens=tuple(left_out))
        if self._by_sentencepiece:
            # Spaces become marks after the split, and so only once for each distinct word.
            if spec.normalizers[-1:] == (sentencepiece.MARKING,):
                steps = structs.replace(steps, normalizers=spec.normalizers[:-1])
            steps = structs.replace(steps, splitters=sentencepiece.words())
        self.splitting = Splitting.like(steps, special_tokens)

    def _required_letters(self) -> list[int]:
        if self.byte_level:
            return self._alphabet.of_all_bytes()
        needed = sentencepiece.MARK if self._by_sentencepiece else ""
        if self.is_unigram and self.layout.byte_fallback:
            needed += _IN_BYTE_NAMES
        return list(map(Alphabet.key_of, needed))

    def _new(self, keys: list[int]) -> list[int]:
        return [key for key in keys if self._alphabet.token(key) not in self.layout.ids]

    def start(self, tallies: Sequence[Stream], least: int, room: int) -> Start:
        # Letters come from all of the text, so that leaving out rare pieces loses none of it.
        keys = wanted = self._required if self.byte_level else self._letters(tallies)
        needed = len(self._new(wanted)) - len(self._new(self._required))
        if needed > room and not self._any_size:
            if not self.layout.byte_fallback:
                raise Error(
                    f"{option('vocab_size')} must be at least {self.fixed_ids + needed:,}, since this model "
                    f"would lose any of the text's {len(wanted):,} characters that had no token"
                )
            keys = wanted[: len(self._required) + room // 2]
        is_cramped = keys is not wanted
        if not (self._by_sentencepiece or self.byte_level):
            keys = Alphabet.with_plain_forms(keys)

        ids, spellings = self.layout.ids.copy(), [b""] * len(self.layout.ids)
        by_key = np.full(max(keys, default=0) + 2, vocabulary.NO_TOKEN, np.uint32)
        for key in keys if self._as_tokenizers else self._new(keys):
            id = by_key[key] = ids.setdefault(self._alphabet.token(key), len(ids))
            spellings[id : id + 1] = [self._alphabet.letter(key)]
        self._tokens = list(ids)

        def symbols(block: Block) -> tuple[NDArray[np.uint32], NDArray[np.int64]]:
            keys, offsets = self._alphabet.keys(block)
            return by_key.take(keys, mode="clip"), offsets

        # A merge that spells a special token gets that token's id in tokenizers.
        reserved = {}
        if self._as_tokenizers and self._alphabet == Alphabet(self.byte_level):
            unusable = {*self.layout.byte_fallback, *self.layout.unmatchable}
            reserved = {token: id for token, id in self.layout.ids.items() if id not in unusable}
        appended = [self.layout.spelled(token.content) for token in self.layout.appended]
        return Start(
            spellings,
            [token for token in (*self.layout.ids, *appended) if token not in reserved],
            symbols,
            taken=len(spellings) + sum(token not in ids for token in appended),
            ties=Ties.IDS if self._as_tokenizers else Ties.FEWEST_SYMBOLS,
            rules=self._rules(),
            reserved=reserved,
            is_cramped=is_cramped,
        )

    def _letters(self, tallies: Sequence[Stream]) -> list[int]:
        """Returns the keys that should have tokens: the required ones, and then the commonest first."""
        counts = self._alphabet.counts(tallies)
        keys = list(counts)
        if self._by_sentencepiece and self.layout.byte_fallback:
            keys = list(filter(sentencepiece.may_be_a_token, covering(counts)))
        elif self._by_sentencepiece:  # Its files cannot hold a NUL.
            keys = [key for key in keys if key != Alphabet.key_of("\0")]
        return list(dict.fromkeys([*self._required, *keys, *Alphabet.with_plain_forms(keys)]))

    def _rules(self) -> tuple[TokenRule, ...]:
        if self._by_sentencepiece:
            numbers = re.compile(f"({sentencepiece.MARK})?[0-9]{{2,}}".encode())
            return sentencepiece.rules(single_digits=not any(map(numbers.fullmatch, self._model.tokens())))
        if self.is_unigram:
            return (at_most(sentencepiece.LONGEST, by_character=not self.byte_level),)
        return ()

    def finish(self, merges: Merges) -> Spec:
        tokens = self.tokens_after(merges)
        if self._by_sentencepiece:
            return self._finish_as_sentencepiece(tokens)
        # Where a text spells a word's marks, two merges can make the same token.
        ids = {token: id for id, token in enumerate(dict.fromkeys(tokens))}
        if not isinstance(self._model, Bpe):
            return self.layout.finish(list(ids))
        rows = np.array([ids[token] for token in tokens], np.uint32)[merges]
        if len(ids) < len(tokens):
            rows = rows[np.sort(np.unique(rows[:, :2], axis=0, return_index=True)[1])]
        ranked = np.column_stack([rows, np.arange(len(rows), dtype=np.uint32)])
        return self.layout.finish(list(ids), merge_data=ranked.tobytes())

    def blank(self) -> Spec:
        """Returns the tokenizer that no text would give, which shows whether the result can be saved."""
        self.start([], 0, 0)
        if not self.is_unigram:
            return self.finish(NO_MERGES)
        letters = self._tokens[len(self.layout.ids) :]
        return self.finish_unigram(letters, np.full(len(letters), -1.0))

    def tokens_after(self, merges: Merges) -> list[bytes]:
        return with_merged(self._tokens, merges, self._alphabet.prefix)

    def _finish_as_sentencepiece(self, tokens: list[bytes]) -> Spec:
        """There the letters come last, and any two tokens merge that spell a third."""
        kept, started = len(self.layout.ids), len(self._tokens)
        tokens = tokens[:kept] + tokens[started:] + tokens[kept:started]
        rows = vocabulary.implied_merges(*vocabulary.flatten(tokens))
        rows = rows[(rows[:, :3] >= kept).all(axis=1)]
        rows[:, 3] = rows[:, 2] - kept
        return self.layout.finish(tokens, merge_data=rows.tobytes())

    def finish_unigram(self, tokens: list[bytes], scores: NDArray[np.float64]) -> Spec:
        """Returns the tokenizer with the layout's tokens and then these."""
        scores = np.concatenate([np.zeros(len(self.layout.ids)), scores])
        scores[list(self.layout.byte_fallback)] = _BYTE_SCORE
        fields = {"score_data": scores.tobytes(), "unused": (), "user_defined": self.layout.user_defined}
        return self.layout.finish([*self.layout.ids, *tokens], **fields)
