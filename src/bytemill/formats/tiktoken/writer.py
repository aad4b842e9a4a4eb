"""A Spec as what tiktoken.Encoding is made of, where that gives the same ids."""

import binascii

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from bytemill import _kernels, vocabulary
from bytemill.errors import UnsupportedError
from bytemill.formats.pattern_coverage import covers_all_text
from bytemill.patterns import translate
from bytemill.spec import Bpe, ByteSplit, DecoderStep, Pattern, Spec, Split


class Ranks(Struct, frozen=True):
    ranks: dict[bytes, int]
    pattern: str
    special_tokens: dict[str, int]

    def file(self) -> bytes:
        lines = (
            b"%s %d\n" % (binascii.b2a_base64(t, newline=False) or b"=", r) for t, r in self.ranks.items()
        )
        return b"".join(lines)


def _cannot(reason: str) -> UnsupportedError:
    return UnsupportedError(f"a rank file cannot express this tokenizer: {reason}")


def to_ranks(spec: Spec) -> Ranks:
    """Express a tokenizer as ranks.

    Raises UnsupportedError, with the reason, unless tiktoken would give the same ids for every text.
    """
    if not isinstance(model := spec.model, Bpe):
        raise _cannot(f"its model is {type(model).__name__}, not BPE")
    _check_steps(spec, model)
    pattern = _pattern(spec)
    tokens = model.tokens()
    reachable = _reachable(model.token_data, model.bounds, model.merges)
    made = set(reachable[:, 2].tolist())
    # tokenizer.json may list a special token in the vocabulary too, only to fix its id.
    for token in spec.added_tokens:
        if token.id < model.size and token.id not in made and len(tokens[token.id]) > 1:
            tokens[token.id] = b""
    for id in model.unmatchable:
        if tokens[id]:
            raise _cannot(f"token {id}, {tokens[id].decode()!r}, is neither bytes nor a special token")
    empty = {id for id in model.unmatchable if model.bounds[id] == model.bounds[id + 1]}
    ranks = {token: id for id, token in enumerate(tokens) if token or id in empty}
    if missing := [byte for byte in range(256) if bytes([byte]) not in ranks]:
        raise _cannot(f"{len(missing)} bytes have no token, such as 0x{missing[0]:02X}")
    if not model.ignore_merges:
        for spelling, id in ranks.items():
            if len(spelling) > 1 and id not in made:
                raise _cannot(f"no merges lead to token {id}, {spelling!r}, but tiktoken would use it")
    _check_merges(reachable, tokens)
    return Ranks(ranks, pattern, {token.content: token.id for token in spec.added_tokens})


def _check_steps(spec: Spec, model: Bpe) -> None:
    if not model.byte_level:
        raise _cannot("it merges characters, not bytes")
    if model.continuing_prefix or model.end_of_word_suffix:
        raise _cannot("it marks the parts of words with a prefix or suffix")
    if spec.normalizers:
        raise _cannot("it has a normalizer")
    if spec.decoders != (DecoderStep("ByteLevel"),):
        raise _cannot("its decoder is not ByteLevel")
    for token in spec.added_tokens:
        if not token.special:
            raise _cannot(f"the added token {token.content!r} is not special, and so always matches")
        for flag in ("lstrip", "rstrip", "single_word"):
            if getattr(token, flag):
                raise _cannot(f"the added token {token.content!r} has {flag} set")


def _pattern(spec: Spec) -> str:
    match spec.splitters:
        case [ByteSplit()] | [Split(Pattern(dialect="built-in"))]:
            pass
        case []:
            return r"[\s\S]+"
        case [Split(pattern, "removed", True)]:
            return translate(pattern, "tiktoken").source
        case [Split(pattern, "isolated")]:
            if not covers_all_text(pattern):
                raise _cannot("its pattern may leave text unmatched, which tiktoken would drop")
            return translate(pattern, "tiktoken").source
    raise _cannot("it does more to split text than to find the matches of one pattern")


def _reachable(data: bytes, bounds: NDArray[np.uint32], merges: NDArray[np.uint32]) -> NDArray[np.uint32]:
    """Return the (left, right, result) of the merges that some text reaches, in order."""
    rows = _kernels.reachable_merges(data, bounds, merges, True, 1)
    return np.frombuffer(rows, np.uint32).reshape(-1, 4)[:, :3]


def _check_merges(listed: NDArray[np.uint32], tokens: list[bytes]) -> None:
    """Refuse merges that ranks would not imply.

    Two models agree on every text if they reach the same merges, in the same order.
    """
    data, bounds = vocabulary.flatten(tokens)
    implied = _reachable(data, bounds, vocabulary.implied_merges(data, bounds))
    if not np.array_equal(listed, implied):
        shared = min(len(listed), len(implied))
        row = np.append((listed[:shared] != implied[:shared]).any(axis=1), True).argmax()
        id = int((listed if row < len(listed) else implied)[row, 2])
        raise _cannot(f"its merges are not those that the order of its ids implies, from token {id} on")
