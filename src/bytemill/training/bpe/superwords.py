"""SuperBPE's second stage (Liu and others, 2025), whose merges may join words."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from msgspec import structs

from bytemill.spec import Pattern, Spec, Split
from bytemill.training.bpe.origins import FromBytes, Merges, Start, encoded_by, extended
from bytemill.training.bpe.token_rules import TokenRule, token_rule
from bytemill.training.tallies.blocks import Stream
from bytemill.training.tallies.counter import NO_MODEL, Splitting

# The text between its matches is kept, as pieces.
SENTENCES = Split(Pattern(r"\p{N}{1,3}| ?[^\s\p{L}\p{N}]{2,}[\r\n/]*| +(?!\S)", "tokenizers"))
_MOST_WORDS = 4
_OTHER, _SPACE, _COLON = range(3)


class SecondStage:
    """Starts from the sentences as the first stage's merges write them, which equals replaying those."""

    def __init__(self, first: FromBytes, merges: Merges, threads: int) -> None:
        self._first, self._merges, self._threads = first, merges, threads
        self.splitting = Splitting.by(SENTENCES)
        self.fixed_ids = first.fixed_ids + len(merges)

    def start(self, tallies: Sequence[Stream], least: int, room: int) -> Start:
        start = self._first.start(tallies, least, room)
        model = extended(NO_MODEL, start.spellings, self._merges)
        tokens, symbols = model.tokens(), encoded_by(model, self._threads)
        return replace(start, spellings=tokens, symbols=symbols, taken=self.fixed_ids, rules=(_rule(),))

    def finish(self, merges: Merges) -> Spec:
        spec = self._first.finish(np.concatenate([self._merges, merges]))
        return structs.replace(spec, splitters=(SENTENCES,))


def _rule() -> TokenRule:
    """Forbids a colon before a space, and more than _MOST_WORDS words, which are what spaces part."""

    def step(state: tuple[int, int], kind: int) -> tuple[int, int] | None:
        words, before = state
        if before == _SPACE and kind != _SPACE:
            words += 1
        return None if words > _MOST_WORDS or (before, kind) == (_COLON, _SPACE) else (words, kind)

    classes = np.full(256, _OTHER, np.uint8)
    classes[ord(" ")], classes[ord(":")] = _SPACE, _COLON
    return token_rule(classes, (0, _SPACE), step)
