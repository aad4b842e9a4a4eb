"""What each decoder means: a function from a list of tokens to a list of tokens.

These define the result for every chain. runtime/decoding/tables.py turns the common chains into
something faster.
"""

import codecs
import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Annotated, Literal, cast

import msgspec

from bytemill.errors import Error, UnsupportedError
from bytemill.spec import DecoderStep, Replace

Character = Annotated[str, msgspec.Meta(min_length=1, max_length=1)]
Count = Annotated[int, msgspec.Meta(ge=0)]

REPLACEMENT = "\N{REPLACEMENT CHARACTER}"
SPACE_MARK = "\N{LOWER ONE EIGHTH BLOCK}"

# An error handler that gives one U+FFFD for each bad byte, where "replace" gives one for a cut character.
REPLACE_EACH_BYTE = "bytemill.replace_each_byte"
codecs.register_error(
    REPLACE_EACH_BYTE, lambda error: (REPLACEMENT, cast(UnicodeDecodeError, error).start + 1)
)

# GPT-2's alphabet: a printable byte stands for itself, and the others follow from U+0100.
_UNPRINTABLE = [*range(0x21), *range(0x7F, 0xA1), 0xAD]
ALPHABET = "".join(chr(0x100 + _UNPRINTABLE.index(b) if b in _UNPRINTABLE else b) for b in range(256))
_BYTE_OF = {character: byte for byte, character in enumerate(ALPHABET)}

# What the WordPiece decoder cleans up, in this order.
_TIDIED = {
    " .": ".", " ?": "?", " !": "!", " ,": ",", " ' ": "'", " n't": "n't", " 'm": "'m", " do not": " don't",
    " 's": "'s", " 've": "'ve", " 're": "'re",
}  # fmt: skip

_BYTE_TOKEN = re.compile(r"<0x([0-9A-Fa-f+][0-9A-Fa-f])>")


def byte_level_bytes(token: str) -> bytes:
    """Returns a token's bytes. One with any character outside the alphabet stands for its own UTF-8."""
    try:
        return bytes(map(_BYTE_OF.__getitem__, token))
    except KeyError:
        return token.encode()


def fallback_byte(token: str) -> bytes:
    """Returns the byte that a token such as <0x0A> stands for, and nothing for any other token."""
    match = _BYTE_TOKEN.fullmatch(token)
    return bytes([int(match[1], 16)]) if match else b""


def _runs(tokens: list[str]) -> Iterator[str | bytes]:
    """Yields the tokens, with each run of byte tokens as its bytes."""
    for are_bytes, run in groupby(tokens, lambda token: bool(fallback_byte(token))):
        if are_bytes:
            yield b"".join(map(fallback_byte, run))
        else:
            yield from run


class Step(msgspec.Struct, frozen=True):
    def __call__(self, tokens: list[str]) -> list[str]:
        raise NotImplementedError


class Spaces(Step, frozen=True):
    """What a tokenizer without a decoder does. Its subclasses also treat the first token apart."""

    def __call__(self, tokens: list[str]) -> list[str]:
        return self.first(tokens[:1]) + self.others(tokens[1:])

    def first(self, tokens: list[str]) -> list[str]:
        return tokens

    def others(self, tokens: list[str]) -> list[str]:
        return [" " + token for token in tokens]


class ByteLevel(Step, frozen=True):
    def __call__(self, tokens: list[str]) -> list[str]:
        return [b"".join(map(byte_level_bytes, tokens)).decode(errors="replace")]


class ByteFallback(Step, frozen=True):
    """One bad byte spoils its whole run of byte tokens."""

    def __call__(self, tokens: list[str]) -> list[str]:
        result: list[str] = []
        for run in _runs(tokens):
            try:
                result.append(run if isinstance(run, str) else run.decode())
            except UnicodeDecodeError:
                result += REPLACEMENT * len(run)
        return result


class Fuse(Step, frozen=True):
    def __call__(self, tokens: list[str]) -> list[str]:
        return ["".join(tokens)]


class Strip(Step, frozen=True):
    """Take up to `start` of a character off each token's front, and `stop` off its back."""

    content: Character
    start: Count
    stop: Count

    def __call__(self, tokens: list[str]) -> list[str]:
        return [self._strip(token) for token in tokens]

    def _strip(self, token: str) -> str:
        start = min(self.start, len(token) - len(token.lstrip(self.content)))
        return token[start : max(len(token) - self.stop, len(token.rstrip(self.content)))]


class Substitute(Step, frozen=True):
    """tokenizer.json's Replace."""

    rule: Replace

    def __call__(self, tokens: list[str]) -> list[str]:
        pattern, content = self.rule.pattern, self.rule.content
        if pattern.dialect == "literal":
            return [token and token.replace(pattern.source, content) for token in tokens]

        from bytemill.compiler.backtracker import backtracking_matcher  # Few decoders have a regex.

        find = backtracking_matcher(pattern)

        def replace(data: bytes) -> str:
            edges = [0, *find(data).ravel().tolist(), len(data)]
            return content.join(data[a:b].decode() for a, b in zip(edges[::2], edges[1::2], strict=True))

        return [token and replace(token.encode()) for token in tokens]


class Metaspace(Spaces, frozen=True):
    replacement: Character
    prepend_scheme: Literal["always", "first", "never"] = "always"
    add_prefix_space: bool = True

    def first(self, tokens: list[str]) -> list[str]:
        if self.prepend_scheme == "never" or not self.add_prefix_space:
            return self.others(tokens)
        return [token.replace(self.replacement, "") for token in tokens]

    def others(self, tokens: list[str]) -> list[str]:
        return [token.replace(self.replacement, " ") for token in tokens]


class BPEDecoder(Step, frozen=True):
    suffix: str

    def __call__(self, tokens: list[str]) -> list[str]:
        return self.others(tokens[:-1]) + self.last(tokens[-1:])

    def last(self, tokens: list[str]) -> list[str]:
        return [token.replace(self.suffix, "") for token in tokens]

    def others(self, tokens: list[str]) -> list[str]:
        return [token.replace(self.suffix, " ") for token in tokens]


class WordPiece(Spaces, frozen=True):
    """Puts a space before each token that does not continue a word. Cleaning up sees one token at a time."""

    prefix: str
    cleanup: bool

    def first(self, tokens: list[str]) -> list[str]:
        for old, new in _TIDIED.items() if self.cleanup else ():
            tokens = [token.replace(old, new) for token in tokens]
        return tokens

    def others(self, tokens: list[str]) -> list[str]:
        size = len(self.prefix)
        return self.first(
            [token[size:] if token.startswith(self.prefix) else " " + token for token in tokens]
        )


class SentencePiece(Step, frozen=True):
    """The sentencepiece library's own decoder. The unknown piece arrives as `unk_surface`."""

    unk_surface: str = " \N{DOUBLE QUESTION MARK} "
    add_dummy_prefix: bool = True
    remove_extra_whitespaces: bool = False

    def __call__(self, tokens: list[str]) -> list[str]:
        result = []
        at_start = True
        for run in _runs(tokens):
            if isinstance(run, bytes):
                result.append(run.decode(errors=REPLACE_EACH_BYTE))
            else:
                result += self.first([run]) if at_start else self.others([run])
            at_start = at_start and not result[-1] and (self.remove_extra_whitespaces or not run)
        return result

    def first(self, tokens: list[str]) -> list[str]:
        if self.add_dummy_prefix or self.remove_extra_whitespaces:
            tokens = [token.removeprefix(SPACE_MARK) for token in tokens]
        return self.others(tokens)

    def others(self, tokens: list[str]) -> list[str]:
        return [token.replace(SPACE_MARK, " ") for token in tokens]


_KINDS = {
    kind.__name__: kind
    for kind in (ByteLevel, ByteFallback, Fuse, Strip, Metaspace, BPEDecoder, WordPiece, SentencePiece)
}


def check(decoders: Sequence[DecoderStep | Replace] | None) -> list[Step]:
    """Return the steps that run a Spec's decoders, or raise an Error that names the one at fault."""
    return [Spaces()] if decoders is None else [_step(decoder) for decoder in decoders]


def _step(decoder: DecoderStep | Replace) -> Step:
    if isinstance(decoder, Replace):
        step = Substitute(decoder)
        step([])  # Compiles the pattern.
        return step
    if decoder.kind not in _KINDS:
        raise UnsupportedError(f"the decoder {decoder.kind!r} is not supported")
    try:
        return msgspec.convert(decoder.options, _KINDS[decoder.kind])
    except msgspec.ValidationError as error:
        raise Error(f"the decoder {decoder.kind} is damaged: {error}") from None
