"""What training starts from, and what it makes of the merges: a new tokenizer, or a larger one."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Protocol

import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from bytemill import formats, vocabulary
from bytemill.corpus import Batch
from bytemill.errors import Error, UnsupportedError, option
from bytemill.patterns import resolve, translate
from bytemill.runtime.compiling import compile_spec
from bytemill.runtime.engine import Engine
from bytemill.spec import Bpe, Metaspace, Pattern, Replace, Spec, Split
from bytemill.tokenizer.loading import load
from bytemill.training.bpe.merger import Start
from bytemill.training.tallies.blocks import Block, Stream
from bytemill.training.tallies.counter import Splitting
from bytemill.training.tallies.file import Tally
from bytemill.training.tallies.sources import Source

# As in SentencePiece, the rarest characters of a text get no token of their own.
_COVERAGE = 0.9995


class _Default(str):
    """Tells the default pattern, which a tally or a tokenizer overrides, from "gpt4" given by the caller."""


DEFAULT_PATTERN = _Default("gpt4")


class Origin(Protocol):
    """What training builds on: the 256 bytes, or an existing tokenizer."""

    splitting: Splitting
    fixed_ids: int  # how many are taken before any merge: by the bytes or old ids, and by special tokens

    def start(self, tally: Stream, least: int, room: int) -> Start:
        """Returns the tokens to merge from. Some of the `room` for new ids may go to characters."""

    def finish(self, merges: NDArray[np.uint32]) -> Spec: ...


def origin_of(
    sources: list[Source], pattern: str | Pattern, special_tokens: Iterable[str], extend: object, ties: str
) -> Origin:
    """Check the options that decide how text is split. The first tally supplies those that are not given."""
    if isinstance(special_tokens, str | bytes):
        raise TypeError("special_tokens takes a list of strings, not one string")
    tallies = [source for source in sources if isinstance(source, Tally)]
    tokens = tuple(special_tokens) or (tallies[0].special_tokens if tallies else ())
    vocabulary.special_tokens_at((token, 0) for token in tokens)
    if extend is not None:
        if pattern is not DEFAULT_PATTERN:
            raise Error(
                f"{option('pattern')} cannot be given with {option('extend')}: the tokenizer has its own"
            )
        if ties == "huggingface":
            raise Error(f"{option('ties', ties)} numbers the bytes anew, which {option('extend')} cannot do")
        return FromTokenizer(load(extend).spec, tokens)
    if pattern is DEFAULT_PATTERN and tallies and tallies[0].pattern:
        pattern = Pattern(tallies[0].pattern, "tiktoken")
    if isinstance(pattern, str):
        pattern = resolve(str(pattern))
    translate(pattern, "tokenizers")  # What could not be saved is refused before the work.
    return FromBytes(pattern, tokens, ties)


def why_not_saved(extended: Spec) -> str | None:
    """Returns why a tokenizer could not be saved once extended: only a tokenizer.json holds new merges."""
    try:
        formats.to_json(extended)
    except UnsupportedError as error:
        return f"{error}. Extend the model's tokenizer.json"
    return None


def _as_pieces(contents: tuple[str, ...], byte_level: bool) -> list[bytes]:
    """Returns the tokens that would clash with these added tokens, in a rank file or in tokenizer.json."""
    spelled = filter(None, map(vocabulary.unspell, contents)) if byte_level else ()
    return [*map(str.encode, contents), *spelled]


class FromBytes:
    def __init__(self, pattern: Pattern, special_tokens: tuple[str, ...], ties: str) -> None:
        self.pattern, self.special_tokens = pattern, special_tokens
        self.splitting = Splitting(pattern, special_tokens)
        self.fixed_ids = 256 + len(special_tokens)
        for token in special_tokens:
            if any(len(piece) == 1 for piece in _as_pieces((token,), True)):
                raise Error(
                    f"{token!r} cannot be a special token, since it already names one of the 256 bytes"
                )
        # The bytes, in the order that decides ties.
        self.order = np.argsort(vocabulary.ALPHABET) if ties == "huggingface" else np.arange(256)

    def start(self, tally: Stream, least: int, room: int) -> Start:
        numbers = np.argsort(self.order).astype(np.uint8).tobytes()

        def symbols(block: Block) -> tuple[NDArray[np.uint32], NDArray[np.int64]]:
            data = block.data
            if numbers != bytes(range(256)):
                data = np.frombuffer(data.tobytes().translate(numbers), np.uint8)
            return data.astype(np.uint32), block.offsets

        return Start([bytes([byte]) for byte in self.order], _as_pieces(self.special_tokens, True), symbols)

    def finish(self, merges: NDArray[np.uint32]) -> Spec:
        ids = np.append(self.order, np.arange(256, 256 + len(merges)))
        return vocabulary.from_merges(ids[merges], self.pattern, self.special_tokens)


class FromTokenizer:
    """New ids follow the old: characters (in a model of those), then merges, then special tokens."""

    def __init__(self, base: Spec, special_tokens: tuple[str, ...]) -> None:
        if not isinstance(base.model, Bpe):
            raise UnsupportedError(f"a {type(base.model).__name__} model cannot be extended, only BPE")
        if base.model.continuing_prefix or base.model.end_of_word_suffix:
            raise UnsupportedError("a tokenizer that marks words with a prefix or suffix cannot be extended")
        self.base, self.model = base, base.model
        known = {token.content for token in base.added_tokens}
        self.special_tokens = tuple(token for token in special_tokens if token not in known)
        self.fixed_ids = base.vocab_size + len(self.special_tokens)
        self.tokens = base.model.tokens() + [b""] * (base.vocab_size - base.model.size)
        for token in self.special_tokens:
            if set(_as_pieces((token,), base.model.byte_level)).intersection(self.tokens):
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

    def start(self, tally: Stream, least: int, room: int) -> Start:
        model = self.model
        names = (*(token.content for token in self.base.added_tokens), *self.special_tokens)
        forbidden = [*filter(None, self.tokens), *_as_pieces(names, model.byte_level)]
        if not model.byte_level:
            self.tokens += _new_characters(tally, least, set(forbidden))[: room // 2]
        spellings = self.tokens.copy()
        special = (token.id for token in self.base.added_tokens if token.special)
        for id in (*model.unmatchable, *model.byte_fallback, *special, model.unknown):
            if id is not None and id >= 0:
                spellings[id] = b""
        engine = Engine(compile_spec(Spec(self._model(self.tokens, np.empty(0, np.uint32)))), cache_bytes=0)

        def symbols(block: Block) -> tuple[NDArray[np.uint32], NDArray[np.int64]]:
            return engine.encode_flat(Batch(block.data, block.offsets[:-1], block.offsets[1:]), threads=1)

        return Start(spellings, forbidden, symbols)

    def finish(self, merges: NDArray[np.uint32]) -> Spec:
        tokens = self.tokens.copy()
        for left, right in merges.tolist():
            tokens.append(tokens[left] + tokens[right])
        steps, first_rank = np.arange(len(merges)), int(self.model.merges[:, 3].max(initial=0)) + 1
        rows = np.column_stack([merges, len(self.tokens) + steps, first_rank + steps]).astype(np.uint32)
        return self._with_special_tokens(structs.replace(self.base, model=self._model(tokens, rows)))


def _words(spec: Spec) -> tuple[Split, ...]:
    """Returns a split into words for a tokenizer that only marks spaces, since SentencePiece trains so."""
    for step in (*spec.normalizers, *spec.splitters):
        match step:
            case Replace(Pattern(" ", "literal"), mark) | Metaspace(mark, split=False) if len(mark) == 1:
                return (Split(Pattern(f"{re.escape(mark)}+", "tiktoken"), "merged_with_next"),)
    return ()


def _new_characters(tally: Stream, least: int, known: set[bytes]) -> list[bytes]:
    """Returns the characters of the text that have no token, the commonest first."""
    counts: Counter[int] = Counter()
    for block in tally:
        data = block.data[block.offsets[0] : block.offsets[-1]]
        by_byte = np.repeat(block.counts * (block.counts >= least), np.diff(block.offsets))
        weights = by_byte[data & 0xC0 != 0x80]
        characters = np.frombuffer(data.tobytes().decode().encode("utf-32-le"), np.uint32)
        codes, kinds = np.unique(characters, return_inverse=True)
        totals = np.zeros(len(codes), np.uint64)
        np.add.at(totals, kinds, weights)
        counts.update(dict(zip(codes.tolist(), totals.tolist(), strict=True)))
    wanted, chosen = _COVERAGE * counts.total(), []
    for code, count in sorted(counts.items(), key=lambda item: (-item[1], item[0])):
        if wanted > 0 and chr(code).encode() not in known:
            chosen.append(chr(code).encode())
        wanted -= count
    return chosen
