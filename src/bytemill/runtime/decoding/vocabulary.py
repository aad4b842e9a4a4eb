"""The tokens as a decoder sees them: the model's and the added ones together, by id."""

import codecs
from functools import cached_property

import numpy as np

from bytemill.compiler.decoders import ALPHABET, SentencePiece, Step, fallback_byte
from bytemill.spec import AddedToken, Bpe, Spec, Unigram


def in_alphabet(data: bytes) -> str:
    return codecs.charmap_decode(data, "strict", ALPHABET)[0]


def _as_decoded(token: AddedToken, spec: Spec) -> str:
    if not (token.normalized and spec.normalizers) or token.verbatim:
        return token.content
    from bytemill.runtime.compiling import normalize  # Slow to import, and seldom needed here.

    return normalize(spec.normalizers, token.content)


class Vocabulary:
    def __init__(self, spec: Spec, steps: list[Step]) -> None:
        model = self.model = spec.model
        self.size = spec.vocab_size
        # The tokens that the model's bytes do not spell.
        self.named = {id: self.stored(id).decode() for id in model.unmatchable}
        self.special = {token.id for token in spec.added_tokens if token.special}
        for token in spec.added_tokens:
            # tokenizers reads an added token as spelled in GPT-2's alphabet, where "é" is the byte 0xE9.
            # The other libraries read it as UTF-8.
            raw = model.byte_level and spec.reference != "tokenizers"
            self.named[token.id] = in_alphabet(token.content.encode()) if raw else _as_decoded(token, spec)
        if spec.reference == "tokenizers":
            # tokenizers skips a token whose decoded text is that of a special token. So it does not skip
            # a special "<New>" that Lowercase has made "<new>".
            contents = {token.content for token in spec.added_tokens if token.special}
            self.special = {token.id for token in spec.added_tokens if self.named[token.id] in contents}
        # The tokens whose text no step of the chain changes.
        self.verbatim: dict[int, str] = {}
        if spec.reference == "llama.cpp":
            self.verbatim = {token.id: self.named[token.id] for token in spec.added_tokens}
            fillers = [id for id in model.unmatchable if not fallback_byte(self.named[id])]
            self.named |= dict.fromkeys(fillers, "") | self.verbatim
        if steps and isinstance(steps[0], SentencePiece) and isinstance(model, Bpe | Unigram):
            # These are the control pieces. A NUL is unmatchable too, but decodes as any other piece.
            silent = {id for id in model.unmatchable if self.stored(id) != b"\0"}
            self.special.update(silent - set(model.byte_fallback))
            if model.unknown is not None:
                self.named[model.unknown] = steps[0].unk_surface
                self.special.discard(model.unknown)

        self.known = np.zeros(self.size, bool)
        self.known[: model.size] = np.diff(model.bounds) > 0
        self.known[list(self.named)] = True

    def stored(self, id: int) -> bytes:
        start, end = self.model.bounds[id : id + 2]
        return self.model.token_data[start:end]

    @cached_property
    def names(self) -> list[str]:
        """Each token as tokenizer.json spells it, and "" for a gap in the ids."""
        names = list(map(in_alphabet if self.model.byte_level else bytes.decode, self.model.tokens()))
        names += [""] * (self.size - len(names))
        for id, name in self.named.items():
            names[id] = name
        return names
