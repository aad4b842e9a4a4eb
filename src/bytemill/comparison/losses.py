"""The text that a tokenizer loses, which would otherwise pass for good compression.

A byte is lost if the unknown token stands for it, or if no token does. The last byte of white space between
words is not, since a decoder puts a space there. Nor is what a normalizer only rewrites, such as a capital.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bytemill.corpus import Batch
from bytemill.corpus.batch import pack
from bytemill.formats.pattern_coverage import covers_all_text
from bytemill.runtime.batches import holds_byte, white_space
from bytemill.runtime.offsets import SpanCollector
from bytemill.runtime.options import PLAIN
from bytemill.spec import Bpe, Lowercase, Pattern, Prepend, Replace, Spec, Split, UnicodeForm, Unigram
from bytemill.tokenizer import Tokenizer

_IN_UTF8 = frozenset([*range(0xC0), *range(0xC2, 0xF5)])


class Losses:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer, spec = tokenizer, tokenizer.spec
        self._lacking = _bytes_without_tokens(spec) if _steps_keep_all_text(spec) else None

    def bytes_lost(self, batch: Batch, threads: int) -> int:
        # This spares most tokenizers a second pass, for offsets.
        if self._lacking is not None and not any(holds_byte(batch, byte) for byte in self._lacking):
            return 0
        space = white_space(pack(batch).data)
        collector = SpanCollector(self._tokenizer.engine, PLAIN, "byte", threads)
        collector.add(batch)
        located = collector.result()
        lengths = batch.ends - batch.starts
        spans = located.spans + np.repeat(np.cumsum(lengths) - lengths, np.diff(located.offsets))[:, None]
        unknown = located.ids == self._tokenizer.spec.model.unknown
        parts_words = space.copy()
        parts_words[:-1] &= ~space[1:]
        lost = _covered(spans[unknown], len(space)) | ~(_covered(spans, len(space)) | parts_words)
        return int(np.count_nonzero(lost))


def _covered(spans: NDArray[Any], size: int) -> NDArray[np.bool_]:
    """Returns for each position whether it lies in one of the spans."""
    reach = np.zeros(size + 1, np.int64 if size >> 31 else np.int32)
    np.maximum.at(reach, spans[:, 0], spans[:, 1].astype(reach.dtype))
    return np.maximum.accumulate(reach[:size]) > np.arange(size, dtype=reach.dtype)


def _steps_keep_all_text(spec: Spec) -> bool:
    for step in spec.normalizers:
        replaces_one = isinstance(step, Replace) and step.pattern == Pattern(" ", "literal") and step.content
        if not (replaces_one or isinstance(step, UnicodeForm | Lowercase | Prepend)):
            return False
    removing = (step for step in spec.splitters if isinstance(step, Split) and step.behavior == "removed")
    return all(step.invert and covers_all_text(step.pattern) for step in removing)


def _bytes_without_tokens(spec: Spec) -> bytes | None:
    """Returns the bytes that a model of bytes, or with byte fallback, lacks. Any other gets None."""
    model = spec.model
    if not isinstance(model, Bpe | Unigram):
        return None
    if not model.byte_level:
        return (
            bytes(byte for byte, id in enumerate(model.byte_fallback) if id < 0)
            if model.byte_fallback
            else None
        )
    if isinstance(model, Bpe) and (model.continuing_prefix or model.end_of_word_suffix):
        return None
    single = model.bounds[:-1][np.diff(model.bounds) == 1].tolist()
    return bytes(_IN_UTF8.difference(model.token_data[start] for start in single))
