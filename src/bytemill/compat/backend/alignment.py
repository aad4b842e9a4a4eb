"""Offsets and word ids, as tokenizers gives them."""

import json
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bytemill.runtime.offsets import Located, locate_texts
from bytemill.runtime.options import EVERYWHERE, make_options
from bytemill.runtime.tokens import Tokens
from bytemill.spec import Bpe
from bytemill.tokenizer import Tokenizer
from bytemill.vocabulary import spell

Spans = NDArray[np.int32 | np.int64]

# What `trim_offsets` takes for a space: Unicode's White_Space, and the byte-level spelling of " ".
_SPACES = "".join(map(chr, [*range(9, 14), 0x20, 0x85, 0xA0, 0x1680, *range(0x2000, 0x200B)]))
_SPACES += "\u2028\u2029\u202f\u205f\u3000" + spell(b" ")


class Alignment:
    """Each array has a row for each of `tokens.ids`."""

    def __init__(self, located: Located, with_words: Callable[[], Located]) -> None:
        self._with_words = with_words
        self.tokens = Tokens(located.ids, located.offsets)
        self.spans: Spans = located.spans
        # The span that a token has if it is the first of a window, where that may differ.
        self.opening_spans: Spans | None = None

    @cached_property
    def words(self) -> NDArray[np.int32]:
        """These take several times as long as the spans, and most callers do without."""
        return self._with_words().words

    def window_spans(self, start: int, end: int) -> Spans:
        if self.opening_spans is None or start == end:
            return self.spans[start:end]
        return np.concatenate([self.opening_spans[start : start + 1], self.spans[start + 1 : end]])


class Aligner:
    """After a dropped character the offsets of tokenizers slip, so its `tokenizer` refuses such a text."""

    def __init__(self, backend: Any, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        spec, is_bpe = tokenizer.spec, isinstance(tokenizer.spec.model, Bpe)
        processor = backend.post_processor
        steps = [] if processor is None else list(_flattened(json.loads(processor.__getstate__())))
        trimming = [step for step in steps if step.get("trim_offsets")]
        self._trims = bool(trimming)
        self._keeps_prefix_space = any(step["add_prefix_space"] for step in trimming)
        # Trimming reads each token's spelling, and treats the first token apart. So it is left to the
        # original if an earlier step could have added a token, or if a spelling is not known from the id.
        normalizes_tokens = spec.normalizers and any(token.normalized for token in spec.added_tokens)
        self._is_known = not trimming or (trimming == steps[:1] and is_bpe and not normalizes_tokens)
        # They slip too where unknown letters fuse, or only some have tokens for their bytes.
        if isinstance(model := spec.model, Bpe) and model.unknown is not None:
            is_whole = min(model.byte_fallback, default=-1) >= 0
            self._is_known &= is_whole or not (model.byte_fallback or model.fuse_unknown)

    def align(
        self, texts: Sequence[str], allow_special: bool, limit: int | None, threads: int | None
    ) -> Alignment | None:
        """Finds the texts' offsets, or returns None where the original's could differ from ours."""
        if not self._is_known:
            return None
        options = make_options((EVERYWHERE, allow_special, ()), (), (), limit)
        engine = self._tokenizer.engine
        # Finding words reads past the limit, where a letter that is dropped does no harm.
        with_words = partial(locate_texts, engine.dropping, texts, options, "char", threads, words=True)
        alignment = Alignment(locate_texts(engine, texts, options, "char", threads), with_words)
        if self._trims:
            self._trim(alignment, texts)
        return alignment

    def _trim(self, alignment: Alignment, texts: Sequence[str]) -> None:
        """Take off each span the spaces that its token starts or ends with."""
        spaces = self._spaces(alignment, texts)
        leading, trailing = spaces[:, 0], spaces[:, 1] if spaces[:, 1].any() else None
        starts, ends = alignment.spans.T

        def without(leading: NDArray[np.int32]) -> Spans:
            spans = alignment.spans.copy()
            new_starts = np.minimum(starts + leading, ends, out=spans[:, 0])
            if trailing is not None:
                np.maximum(ends - trailing, new_starts, out=spans[:, 1], where=ends >= trailing)
            return spans

        if self._keeps_prefix_space:
            # One space before the first token is taken to be the pre-tokenizer's, and so not in the text.
            if_first = leading * (leading != 1)
            alignment.opening_spans = without(if_first)
            leading = np.where(starts == 0, if_first, leading)
        alignment.spans = without(leading)

    def _spaces(self, alignment: Alignment, texts: Sequence[str]) -> NDArray[np.int32]:
        """Returns, for each token, how many spaces it starts with and how many it ends with."""
        tokens, table = alignment.tokens, self._spaces_by_id
        spaces = table.take(tokens.ids, axis=0)
        if spaces.min(initial=0) == 0:
            return spaces
        for id in set(tokens.ids[spaces[:, 0] < 0].tolist()) - self._stripping:
            table[id] = _outer_spaces(self._spelling(id))
        spaces = table.take(tokens.ids, axis=0)
        # An added token such as RoBERTa's <mask> is spelled with the spaces that it took from the text.
        places = np.flatnonzero(spaces[:, 0] < 0)
        for at, text in zip(places, tokens.offsets.searchsorted(places, "right") - 1, strict=True):
            (start, end), own = alignment.spans[at], self._spelling(tokens.ids.item(at))
            matched = texts[text][start:end]
            spaces[at] = _outer_spaces(matched if own in matched else own)
        return spaces

    @cached_property
    def _spaces_by_id(self) -> NDArray[np.int32]:
        """A row is -1 until its id is met, unless it is that of an ordinary word."""
        table, model = np.full((self._tokenizer.vocab_size, 2), -1, np.int32), self._tokenizer.spec.model
        data, bounds = np.frombuffer(model.token_data + b"  ", np.uint8), model.bounds.astype(np.int64)
        leading = data[bounds[:-1]] == ord(" ")
        edges = data[[bounds[:-1] + leading, bounds[1:] - 1]]
        is_word = (edges != ord(" ") if model.byte_level else (edges > ord(" ")) & (edges < 0x80)).all(axis=0)
        words = np.flatnonzero(is_word)
        table[words, 0], table[words, 1] = leading[words], 0
        table[[*model.unmatchable, *self._added_tokens]] = -1
        return table

    @cached_property
    def _stripping(self) -> set[int]:
        return {token.id for token in self._tokenizer.spec.added_tokens if token.lstrip or token.rstrip}

    @cached_property
    def _added_tokens(self) -> dict[int, str]:
        return {token.id: token.content for token in self._tokenizer.spec.added_tokens}

    def _spelling(self, id: int) -> str:
        if id in self._added_tokens:
            return self._added_tokens[id]
        model = self._tokenizer.spec.model
        data = model.token_data[model.bounds[id] : model.bounds[id + 1]]
        return spell(data) if model.byte_level and id not in model.unmatchable else data.decode()


def _flattened(processor: dict[str, Any]) -> Iterator[dict[str, Any]]:
    if processor["type"] != "Sequence":
        yield processor
    for step in processor.get("processors", ()):
        yield from _flattened(step)


def _outer_spaces(spelling: str) -> tuple[int, int]:
    return len(spelling) - len(spelling.lstrip(_SPACES)), len(spelling) - len(spelling.rstrip(_SPACES))
