"""A Spec restated in the few steps that the kernels have."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

import numpy as np
from msgspec import Struct, structs

from bytemill import spec as specs
from bytemill.spec import (
    AddedToken,
    BertNormalizer,
    Bpe,
    Lowercase,
    Nmt,
    Pattern,
    Replace,
    Split,
    Strip,
    StripAccents,
    UnicodeForm,
    Unigram,
)


class Lead(Struct, frozen=True):
    """Text to put in front."""

    text: str
    unless_present: bool = False
    only_at_start: bool = False


class RuleSet(Struct, frozen=True):
    """SentencePiece's normalization rules, which tokenizers applies `by_grapheme`."""

    charsmap: bytes
    by_grapheme: bool
    kept: tuple[str, ...] = ()
    prefix: str = ""


class Trim(Struct, frozen=True):
    """Removes a character from the ends of a text, and with `runs` shortens each run of it to one."""

    character: str
    left: bool = False
    right: bool = False
    runs: bool = False


Rewrite = (
    UnicodeForm | Lowercase | Lead | Replace | Strip | Trim | BertNormalizer | StripAccents | Nmt | RuleSet
)
_Model = TypeVar("_Model", Bpe, Unigram)


class Plan(Struct, frozen=True):
    raw_tokens: tuple[AddedToken, ...] = ()
    normalizers: tuple[Rewrite, ...] = ()
    normal_tokens: tuple[AddedToken, ...] = ()  # spelled as they will be found
    steps: tuple[Rewrite | Split, ...] = ()
    disallowed_block: bool = False
    # Rules that hold before all of the steps, where words.py has found some. Else the compiler derives them.
    cuts: bytes = b""
    finer_cuts: bytes = b""  # with more inside words, for a model that can take their parts
    # As in llama.cpp, the longest raw tokens are found first, and strip only the white space of ASCII.
    llama_tokens: bool = False
    # The model carries a sum from each segment to the next, so only the encoder can use the cuts.
    chained: bool = False


def rewrites_of(normalizers: tuple[specs.Normalizer, ...]) -> tuple[Rewrite, ...]:
    rewrites: list[Rewrite] = []
    for step in normalizers:
        match step, rewrites[-1:]:
            # sentencepiece adds its prefix even to a text of which the rules leave nothing.
            case specs.Prepend(text), [RuleSet(by_grapheme=False, prefix="") as rules]:
                rewrites[-1] = structs.replace(rules, prefix=text)
            # Its `remove_extra_whitespaces` is three patterns, which would take longer than all the rest.
            case Replace(Pattern(r"\A ", "tokenizers"), ""), [Replace(Pattern(" {2,}", "tokenizers"), " ")]:
                rewrites[-1] = Trim(" ", left=True, runs=True)
            case Replace(Pattern(r" +\z" | r"▁+\z" as source, "tokenizers"), ""), _:
                rewrites.append(Trim(source[0], right=True))
            case _:
                rewrites.append(_rewrite_of(step))
    return tuple(rewrites)


def _rewrite_of(step: specs.Normalizer) -> Rewrite:
    match step:
        case specs.Prepend(text):
            return Lead(text)
        case specs.Precompiled(charsmap):
            return RuleSet(charsmap, by_grapheme=True)
        case specs.SentencePieceRules(charsmap, kept):
            return RuleSet(charsmap, by_grapheme=False, kept=kept)
    return step


def steps_of(splitters: tuple[specs.Splitter, ...]) -> Iterator[Rewrite | Split]:
    for splitter in splitters:
        match splitter:
            case specs.PrefixSpace():
                yield Lead(" ", unless_present=True)
            case specs.Metaspace(mark, prepend, split):
                yield Replace(Pattern(" ", "literal"), mark)
                if prepend != "never":
                    yield Lead(mark, unless_present=True, only_at_start=prepend == "first")
                if split:
                    yield Split(Pattern(mark, "literal"), "merged_with_next")
            case _:
                yield splitter


def keep_spaces(plan: Plan, model: _Model, hidden: Sequence[int] = ()) -> tuple[Plan, _Model]:
    """Turns the mark into a space, in the tokens too, where a tokenizer turns every space into a mark.

    The ids stay the same, and ordinary text is then never rewritten. No text matches the `hidden` ids.
    """
    chain = [*plan.normalizers, *plan.steps]
    for index, step in enumerate(chain):
        if isinstance(step, Replace) and step.pattern == Pattern(" ", "literal") and len(step.content) == 1:
            mark, kept = step.content, index
            break
    else:
        return plan, model
    swap = str.maketrans(" " + mark, mark + " ")
    swapped = [_swapped(step, swap) for step in chain[kept:]]
    added = plan.normal_tokens
    if kept < len(plan.normalizers):
        if any(token.lstrip or token.rstrip or token.single_word for token in added):
            return plan, model
        added = tuple(structs.replace(token, content=token.content.translate(swap)) for token in added)
    has_affixes = isinstance(model, Bpe) and (model.continuing_prefix or model.end_of_word_suffix)
    if None in swapped or model.byte_level or has_affixes:
        return plan, model
    data, bounds, marks_alone = _with_spaces(model, mark.encode())
    if not len(marks_alone) or marks_alone[0] in (*model.unmatchable, *hidden):
        return plan, model
    chain[kept:] = filter(None, swapped)
    normalizers = tuple(chain[: len(plan.normalizers)])
    return (
        structs.replace(
            plan, normalizers=normalizers, normal_tokens=added, steps=tuple(chain[len(normalizers) :])
        ),
        structs.replace(model, token_data=data, token_bounds=bounds),
    )


def _with_spaces(model: Bpe | Unigram, mark: bytes) -> tuple[bytes, bytes, np.ndarray]:
    """Returns the tokens' data and bounds with a space for each mark, and the ids of the mark by itself.

    No text reaches a token that holds a real space, so those are left empty.
    """
    data, bounds = np.frombuffer(model.token_data, np.uint8).copy(), model.bounds
    kept = np.ones(len(data), bool)
    for id in set(np.searchsorted(bounds, np.flatnonzero(data == ord(" ")), "right").tolist()):
        kept[bounds[id - 1] : bounds[id]] = False
    marks = np.flatnonzero(data == mark[0])
    for offset in range(1, len(mark)):
        marks = marks[data.take(marks + offset, mode="clip") == mark[offset]]
    data[marks] = ord(" ")
    for offset in range(1, len(mark)):
        kept[marks + offset] = False
    bounds = (bounds - np.searchsorted(np.flatnonzero(~kept), bounds)).astype(np.uint32)
    data, single = data[kept], np.flatnonzero(np.diff(bounds) == 1)
    return data.tobytes(), bounds.tobytes(), single[data[bounds[single]] == ord(" ")]


def _swapped(step: Rewrite | Split, swap: dict[int, int]) -> Rewrite | Split | None:
    """Returns the step for a text with spaces and marks swapped, unless it adds spaces or is no literal."""
    match step:
        case Lead(text) if " " not in text:
            return structs.replace(step, text=text.translate(swap))
        case Replace(Pattern(source, "literal"), content) if " " not in content:
            return Replace(Pattern(source.translate(swap), "literal"), content.translate(swap))
        case Trim(character, runs=False) if character != " ":
            return structs.replace(step, character=character.translate(swap))
        case Split(Pattern(source, "literal")):
            return structs.replace(step, pattern=Pattern(source.translate(swap), "literal"))
    return None
