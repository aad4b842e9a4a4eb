"""A Spec restated in the few steps that the kernels have."""

from collections.abc import Iterator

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
)
from bytemill.vocabulary import flatten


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


Rewrite = UnicodeForm | Lowercase | Lead | Replace | Strip | BertNormalizer | StripAccents | Nmt | RuleSet


class Plan(Struct, frozen=True):
    raw_tokens: tuple[AddedToken, ...] = ()
    normalizers: tuple[Rewrite, ...] = ()
    normal_tokens: tuple[AddedToken, ...] = ()  # spelled as they will be found
    steps: tuple[Rewrite | Split, ...] = ()
    disallowed_block: bool = False
    # Rules that hold before all of the steps, where words.py has found some. Else the compiler derives them.
    cuts: bytes = b""
    # As in llama.cpp, the longest raw tokens are found first, and strip only the white space of ASCII.
    llama_tokens: bool = False


def rewrites_of(normalizers: tuple[specs.Normalizer, ...]) -> tuple[Rewrite, ...]:
    rewrites: list[Rewrite] = []
    for step in normalizers:
        match step, rewrites[-1:]:
            # sentencepiece adds its prefix even to a text of which the rules leave nothing.
            case specs.Prepend(text), [RuleSet(by_grapheme=False, prefix="") as rules]:
                rewrites[-1] = structs.replace(rules, prefix=text)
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


def keep_spaces(plan: Plan, model: Bpe) -> tuple[Plan, Bpe]:
    """Turns the mark into a space, in the tokens too, where a tokenizer turns every space into a mark.

    The ids stay the same, and ordinary text is then never rewritten.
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
    if None in swapped or model.byte_level or model.continuing_prefix or model.end_of_word_suffix:
        return plan, model
    tokens, spelled = model.tokens(), mark.encode()
    if spelled not in tokens or tokens.index(spelled) in model.unmatchable:
        return plan, model

    # No text reaches a token that holds a real space.
    data, bounds = flatten([b"" if b" " in token else token.replace(spelled, b" ") for token in tokens])
    chain[kept:] = filter(None, swapped)
    normalizers = tuple(chain[: len(plan.normalizers)])
    return (
        structs.replace(
            plan, normalizers=normalizers, normal_tokens=added, steps=tuple(chain[len(normalizers) :])
        ),
        structs.replace(model, token_data=data, token_bounds=bounds.tobytes()),
    )


def _swapped(step: Rewrite | Split, swap: dict[int, int]) -> Rewrite | Split | None:
    """Returns the step for a text with spaces and marks swapped, unless it adds spaces or is no literal."""
    match step:
        case Lead(text) if " " not in text:
            return structs.replace(step, text=text.translate(swap))
        case Replace(Pattern(source, "literal"), content) if " " not in content:
            return Replace(Pattern(source.translate(swap), "literal"), content.translate(swap))
        case Split(Pattern(source, "literal")):
            return structs.replace(step, pattern=Pattern(source.translate(swap), "literal"))
    return None
