"""The text of a stream of ids, in memory that does not grow with it."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bytemill.errors import Error, marked
from bytemill.tokenizer import Tokenizer

_BLOCK = 1 << 20
_CONTEXT = 8


class Stretch(NamedTuple):
    """Some ids, and the places in them where documents end. Any ids after the last end go on in the next."""

    ids: NDArray[Any]
    ends: NDArray[np.int64] = np.empty(0, np.int64)


class Ids(NamedTuple):
    """What one file, folder or document holds. `label` starts its errors, and is empty if it has no name."""

    label: str
    tokenizer: Tokenizer
    stretches: Iterable[Stretch]


def text_of(source: Ids, skip_special: bool) -> Iterator[bytes]:
    """Decode the ids, a block at a time.

    A decoder may spell a document's first token differently: SentencePiece drops its space. So each document
    is decoded by itself, and one that began in an earlier block is decoded after its last few ids there.
    A byte-level decoder spells a token alike everywhere, and takes a whole block in one call.
    """
    tokenizer = source.tokenizer
    decode: Callable[[NDArray[Any]], bytes] = partial(tokenizer.decode_bytes, skip_special=skip_special)
    byte_level = [getattr(step, "kind", None) for step in tokenizer.spec.decoders or ()] == ["ByteLevel"]
    before = np.empty(0, np.int64)
    for ids, ends in _blocks(source.stretches):
        try:
            if byte_level:
                yield decode(ids)
                continue
            if len(before):
                ids, ends = np.concatenate([before, ids]), ends + len(before)
            bounds = [0, *ends.tolist(), len(ids)]
            text = b"".join([decode(ids[start:end]) for start, end in pairwise(bounds)])
            yield text[len(decode(before)) :]
            before = ids[bounds[-2] :][-_CONTEXT:]
        except Error as error:
            raise Error(source.label + marked(error)) from None


def _blocks(stretches: Iterable[Stretch]) -> Iterator[Stretch]:
    """Yields the same ids, in parts of at most `_BLOCK`."""
    for ids, ends in stretches:
        for start in range(0, max(len(ids), 1), _BLOCK):
            own, ends = np.split(ends, [np.searchsorted(ends, start + _BLOCK, "right")])
            yield Stretch(np.asarray(ids[start : start + _BLOCK]), own - start)
