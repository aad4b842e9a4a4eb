"""What merging starts from, and what it makes of the merges. The plainest origin is the 256 bytes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Protocol

import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from bytemill import vocabulary
from bytemill.corpus import Batch
from bytemill.errors import Error
from bytemill.runtime.engine import Engine
from bytemill.spec import Bpe, Pattern, Spec, Split
from bytemill.training.bpe.token_rules import TokenRule
from bytemill.training.budget import MB
from bytemill.training.tallies.blocks import Block, Stream
from bytemill.training.tallies.counter import Splitting

Merges = NDArray[np.uint32]  # rows of (left, right, result)
Symbols = Callable[[Block], tuple[NDArray[np.uint32], NDArray[np.int64]]]

NO_MERGES = np.empty((0, 3), np.uint32)
_CACHE_BYTES = 8 * MB


class Ties(IntEnum):
    """Which of equally common pairs wins. These are the numbers of kernels/train/pairs.hpp."""

    IDS = 0
    GREATEST_BYTES = 1
    FEWEST_SYMBOLS = 2


@dataclass(frozen=True)
class Start:
    """The tokens that merging starts from, how pieces are written in them, and what it may make of them."""

    spellings: list[bytes]  # empty for an id that must not merge
    forbidden: list[bytes]  # no new token has one of these spellings
    symbols: Symbols  # gives the ids of a block's pieces, and where each piece's start
    taken: int  # how many ids of the finished tokenizer are not new ids of merges
    ties: Ties
    rules: Sequence[TokenRule] = ()
    # Ids with an empty spelling, which a merge takes in place of a new id if it makes that text.
    reserved: dict[bytes, int] = field(default_factory=dict)
    is_cramped: bool = False  # A larger vocabulary would start from more letters.

    def within(self, size: int, merges: Merges) -> Merges:
        """Returns the first merges, up to the one that fills a vocabulary of `size`."""
        new = np.flatnonzero(merges[:, 2] >= len(self.spellings))
        ends = np.append(0, new + 1)
        return merges[: ends[wanted]] if (wanted := max(0, size - self.taken)) < len(ends) else merges


class Origin(Protocol):
    """What training builds on: the 256 bytes, a tokenizer, its pipeline, or an earlier stage."""

    splitting: Splitting
    fixed_ids: int  # how many are taken whatever the text: by the bytes or old ids, and by special tokens

    def start(self, tallies: Sequence[Stream], least: int, room: int) -> Start:
        """Returns the tokens to merge from. Some of the `room` for new ids may go to characters."""

    def finish(self, merges: Merges) -> Spec:
        """Returns the tokenizer that these merges make of the latest start."""


def with_merged(tokens: list[bytes], merges: Merges, prefix: bytes = b"") -> list[bytes]:
    """Returns the tokens, and then the new ones of the merges. `prefix` marks the rest of a word."""
    tokens = tokens.copy()
    for left, right, result in zip(*merges.T.tolist(), strict=True):
        if result == len(tokens):
            tokens.append(tokens[left] + tokens[right].removeprefix(prefix))
    return tokens


def extended(model: Bpe, tokens: list[bytes], merges: Merges) -> Bpe:
    """Returns the model with these tokens, and these merges after its own."""
    data, bounds = vocabulary.flatten(with_merged(tokens, merges))
    ranks = np.arange(len(merges)) + int(model.merges[:, 3].max(initial=0)) + 1
    rows = model.merge_data + np.column_stack([merges, ranks]).astype(np.uint32).tobytes()
    return structs.replace(model, token_data=data, token_bounds=bounds.tobytes(), merge_data=rows)


def encoded_by(model: Bpe, threads: int) -> Symbols:
    """Returns the function that writes pieces in a model's tokens."""
    from bytemill.runtime.compiling import compile_spec  # Plain training is spared the compiler.

    engine = Engine(compile_spec(Spec(model)), cache_bytes=_CACHE_BYTES)
    return lambda block: engine.encode_flat(
        Batch(block.data, block.offsets[:-1], block.offsets[1:]), threads=threads
    )


def as_pieces(contents: tuple[str, ...], byte_level: bool) -> list[bytes]:
    """Returns the tokens that would clash with these added tokens, in a rank file or in tokenizer.json."""
    spelled = filter(None, map(vocabulary.unspell, contents)) if byte_level else ()
    return [*map(str.encode, contents), *spelled]


class FromBytes:
    """Ids go to the bytes by their values, then to the merges, and then to the special tokens."""

    def __init__(
        self,
        pattern: Pattern,
        names: tuple[str, ...],
        ties: str,
        sentences: Split | None,
        *,
        for_parity: bool,
    ) -> None:
        self.pattern, self.names = pattern, names
        self.splitting = Splitting.by(pattern, names, sentences)
        self.fixed_ids = 256 + len(names)
        for token in names:
            if any(len(piece) == 1 for piece in as_pieces((token,), True)):
                raise Error(
                    f"{token!r} cannot be a special token, since it already names one of the 256 bytes"
                )
        # The bytes, in the order that decides ties.
        self.order = np.argsort(vocabulary.ALPHABET) if ties == "huggingface" else np.arange(256)
        # Where tokenizers' BpeTrainer takes the smallest ids, its ParityBpeTrainer takes the greatest text.
        self._by_text = ties == "bytes" or (ties == "huggingface" and for_parity)

    def start(self, tallies: Sequence[Stream], least: int, room: int) -> Start:
        numbers = np.argsort(self.order).astype(np.uint8).tobytes()

        def symbols(block: Block) -> tuple[NDArray[np.uint32], NDArray[np.int64]]:
            data = block.data
            if numbers != bytes(range(256)):
                data = np.frombuffer(data.tobytes().translate(numbers), np.uint8)
            return data.astype(np.uint32), block.offsets

        spellings, forbidden = [bytes([byte]) for byte in self.order], as_pieces(self.names, True)
        if not self._by_text:
            return Start(spellings, forbidden, symbols, self.fixed_ids, Ties.IDS)
        # The merger sees each byte as its place in the order, and so compares texts in that order.
        spellings, forbidden = ([text.translate(numbers) for text in each] for each in (spellings, forbidden))
        return Start(spellings, forbidden, symbols, self.fixed_ids, Ties.GREATEST_BYTES)

    def finish(self, merges: Merges) -> Spec:
        ids = np.append(self.order, np.arange(256, 256 + len(merges)))
        return vocabulary.from_merges(ids[merges[:, :2]], self.pattern, self.names)
