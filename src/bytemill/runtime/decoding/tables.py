"""Compile a chain of decoders to the bytes that each token adds to the text.

That is possible for a chain of this shape, in which every part is optional:

1. steps that change each token by itself, of which one may treat the first or the last token apart;
2. ByteLevel or ByteFallback;
3. Fuse;
4. a Strip of one ASCII character from the start of the whole text.
"""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bytemill._kernels import Spellings
from bytemill.compiler import decoders
from bytemill.runtime.decoding.vocabulary import Vocabulary

# The values of Spellings::Flag in the kernel. PASSES_ON marks a token that adds no text, so that the token
# after it still counts as the first of the text, and loses its leading space.
KNOWN, SPECIAL, PASSES_ON = 1, 2, 4

Place = Literal["first", "others", "last"]


class Tables(NamedTuple):
    body: Spellings
    first: Spellings | None = None
    last: Spellings | None = None
    passing_on: frozenset[int] = frozenset()
    # Bad UTF-8 is mended by the rules of byte fallback, which depend on where the tokens end.
    byte_fallback: bool = False


def split_off_tidying(chain: list[decoders.Step]) -> tuple[list[decoders.Step], list[tuple[str, str]]]:
    """Parts a chain from the plain replacements that it makes in the whole text at its end."""
    head, replacements = list(chain), []
    while head and isinstance(last := head[-1], decoders.Substitute):
        if last.rule.pattern.dialect != "literal" or not last.rule.pattern.source:
            break
        replacements.append((last.rule.pattern.source, last.rule.content))
        head.pop()
    if not replacements or head[-1:] != [decoders.Fuse()]:
        return chain, []
    return head[:-1], replacements[::-1]


def compile_tables(chain: list[decoders.Step], vocabulary: Vocabulary) -> Tables | None:
    """Compiles a chain of decoders into tables, or returns None for a chain of another shape."""
    rest = list(chain)

    def take(*kinds: type[decoders.Step]) -> list[decoders.Step]:
        return [rest.pop(0)] if rest and isinstance(rest[0], kinds) else []

    local: list[decoders.Step] = []
    while taken := take(decoders.Substitute, decoders.Strip, decoders.BPEDecoder, decoders.Spaces):
        local += taken
    local += take(decoders.SentencePiece)
    byte_level = bool(take(decoders.ByteLevel))
    sentencepiece = chain[0] if chain and isinstance(chain[0], decoders.SentencePiece) else None
    byte_fallback = bool(sentencepiece or (not byte_level and take(decoders.ByteFallback)))
    fused = bool(take(decoders.Fuse)) or byte_level
    strip = rest.pop() if fused and rest and _strips_one_byte(rest[-1]) else None
    first = any(hasattr(step, "first") for step in local)
    last = any(hasattr(step, "last") for step in local)
    if rest or first + last + bool(strip) > 1:
        return None

    flags = vocabulary.known.astype(np.uint8) * np.uint8(KNOWN)
    flags[list(vocabulary.special)] |= SPECIAL
    if byte_level and vocabulary.model.byte_level and not local and not strip:
        return Tables(_as_stored(vocabulary, flags))

    def spell(place: Place) -> list[bytes]:
        names = vocabulary.names
        for step in local:
            names = getattr(step, place, getattr(step, "others", step))(names)
        if vocabulary.verbatim:
            names = [vocabulary.verbatim.get(id, name) for id, name in enumerate(names)]
        return list(map(_to_bytes(byte_level, byte_fallback), names))

    body = spell("others")
    tables = Tables(_pack(body, flags), byte_fallback=byte_fallback)
    if last:
        return tables._replace(last=_pack(spell("last"), flags))
    passing_on: list[int] = []
    if isinstance(strip, decoders.Strip):
        opening = [token.removeprefix(strip.content.encode()) for token in body]
        passing_on = [id for id, token in enumerate(body) if not token]
    elif first:
        opening = spell("first")
        if sentencepiece:
            spelled = opening if sentencepiece.remove_extra_whitespaces else body
            passing_on = [id for id, token in enumerate(spelled) if not token]
    else:
        return tables
    flags[passing_on] |= PASSES_ON
    return tables._replace(first=_pack(opening, flags), passing_on=frozenset(passing_on))


def _strips_one_byte(step: decoders.Step) -> bool:
    return isinstance(step, decoders.Strip) and step.content.isascii() and (step.start, step.stop) == (1, 0)


def _to_bytes(byte_level: bool, byte_fallback: bool) -> Callable[[str], bytes]:
    if byte_fallback:
        return lambda name: decoders.fallback_byte(name) or name.encode()
    return decoders.byte_level_bytes if byte_level else str.encode


def _pack(tokens: list[bytes], flags: NDArray[np.uint8]) -> Spellings:
    bounds = np.cumsum([0, *map(len, tokens)], dtype=np.uint32)
    return Spellings(b"".join(tokens), bounds[:-1], bounds[1:], flags)


def _as_stored(vocabulary: Vocabulary, flags: NDArray[np.uint8]) -> Spellings:
    """Uses the bytes that the model holds, with no Python object per token. This is the commonest case."""
    model = vocabulary.model
    named = [decoders.byte_level_bytes(name) for name in vocabulary.named.values()]
    bounds = np.cumsum([len(model.token_data), *map(len, named)])
    starts, ends = np.zeros((2, vocabulary.size), np.uint32)
    starts[: model.size], ends[: model.size] = model.bounds[:-1], model.bounds[1:]
    starts[list(vocabulary.named)], ends[list(vocabulary.named)] = bounds[:-1], bounds[1:]
    return Spellings(b"".join([model.token_data, *named]), starts, ends, flags)
