"""The tables of a Plan: all that comes before the model."""

from collections.abc import Iterator, Sequence
from functools import lru_cache, partial

import numpy as np

from bytemill import unicode
from bytemill.compiler import tables
from bytemill.compiler.automaton import Automaton, Searches, build_automaton
from bytemill.compiler.codes import Flags, code_table, flags_of, in_or_out, starts_of
from bytemill.compiler.cuts import Joins, cut_rules, no_joins
from bytemill.compiler.plan import Lead, Plan, Rewrite, RuleSet, Trim
from bytemill.patterns import parse, sets
from bytemill.patterns.syntax import ANY, Chars, Look, Node, children, may_be_empty
from bytemill.spec import (
    AddedToken,
    BertNormalizer,
    ByteSplit,
    Lowercase,
    Nmt,
    Pattern,
    Replace,
    Split,
    Strip,
    StripAccents,
    UnicodeForm,
)

_SPACE, _WORD, _UNTOUCHED = 1, 2, 4
# Which neighbours a behaviour makes one piece of, by whether each is a delimiter.
_JOINED = {
    "merged_with_previous": [(False, True)],
    "merged_with_next": [(True, False)],
    "contiguous": [(True, True), (False, False)],
}


def compile_pipeline(plan: Plan, joins: Joins = no_joins) -> tables.Pipeline:
    """Compiles all that comes before the model. `joins` lets pieces be cut where no merge crosses."""
    before_cuts = () if plan.cuts else tuple(_before_first_split(plan.steps))
    steps = plan.steps[len(before_cuts) :]
    rewrites = plan.normalizers + before_cuts
    # The three characters that a rule judges, one more for each rewrite to eat into, and a whole token.
    longest = max((len(token.content) for token in plan.normal_tokens if plan.normalizers), default=0)
    parts_spaces = not plan.cuts
    # Where spaces are trimmed, a long text can be shared among threads only if no cut comes after a space.
    if any(isinstance(step, Trim) for step in rewrites) and not (steps or plan.normal_tokens):
        parts_spaces, joins = False, partial(_joined_after_spaces, joins)
    return tables.Pipeline(
        _traits(rewrites, parts_spaces, ascii_spaces=plan.llama_tokens),
        _added_tokens(plan.raw_tokens, plan.disallowed_block, longest_first=plan.llama_tokens),
        tuple(map(_rewrite, plan.normalizers)),
        _added_tokens(plan.normal_tokens, plan.disallowed_block),
        tuple(map(_rewrite, before_cuts)),
        steps=tuple(_split(step) if isinstance(step, Split) else _rewrite(step) for step in steps),
        margin=3 + len(rewrites) + longest,
        chained=plan.chained,
        finer_cuts=plan.finer_cuts,
        cuts=plan.cuts or _cuts(steps, joins),  # This is last, since it may wait for the joins.
    )


def _joined_after_spaces(joins: Joins) -> Flags | None:
    found = joins()
    return None if found is None else found | (np.arange(256) == ord(" "))[:, None]


def _before_first_split(steps: Sequence[Rewrite | Split]) -> Iterator[Rewrite]:
    for step in steps:
        if isinstance(step, Split):
            return
        yield step


def _cuts(steps: Sequence[Rewrite | Split], joins: Joins) -> bytes:
    if any(isinstance(step, Lead) and step.only_at_start for step in steps):
        return b""  # The same segment would have other ids at the start of a document.
    stages = []
    for step in steps:
        if type(step) is not Split or (searches := _searches(step.pattern)) is None:
            joins = no_joins
            break
        stages.append((step, searches))
    return cut_rules(stages, joins) if stages or joins() is not None else b""


@lru_cache(maxsize=16)
def _automaton(pattern: Pattern) -> Automaton | None:
    return build_automaton(parse(pattern))


def _searches(pattern: Pattern) -> Searches | None:
    if automaton := _automaton(pattern):
        return automaton.searches()
    from bytemill.compiler.loose import loose_searches  # Few patterns need this, or the backtracker below.

    return loose_searches(parse(pattern))


def _matcher(pattern: Pattern) -> tables.Matcher:
    if pattern.dialect == "literal" and pattern.source:
        return tables.Literal(pattern.source.encode())
    if automaton := _automaton(pattern):
        return automaton.table()
    from bytemill.compiler.backtracker import compile_backtracker

    return compile_backtracker(pattern)


def _split(step: Split) -> tables.Split:
    pairs = _JOINED.get(step.behavior, [])
    joins = sum(1 << 2 * (left != step.invert) + (right != step.invert) for left, right in pairs)
    drops = (1 if step.invert else 2) * (step.behavior == "removed")
    return tables.Split(_matcher(step.pattern), joins, drops, isinstance(step, ByteSplit))


def _rewrite(step: Rewrite) -> tables.Rewrite:
    match step:
        case Lead(text, unless_present, only_at_start):
            return tables.Prepend(text.encode(), unless_present, only_at_start)
        case Replace(pattern, content):
            return tables.Replace(_matcher(pattern), content.encode())
        case Strip(left, right):
            return tables.Strip(left, right)
        case Trim(character, left, right, runs):
            return tables.Trim(
                character.encode(), left, right, starts_of([2 * character.encode()]) if runs else b""
            )
    return _by_character(step)[0]


def _by_character(
    step: UnicodeForm | Lowercase | BertNormalizer | StripAccents | Nmt | RuleSet,
) -> tuple[tables.Rewrite, Flags]:
    """Returns the table of a step that looks up each character, and the characters that it may act on."""
    # Many tokenizers have no such step, and these would slow their first load.
    from bytemill.compiler.char_maps import char_map
    from bytemill.compiler.charsmaps import charsmap_table
    from bytemill.compiler.translations import translation

    match step:
        case UnicodeForm(form):
            return char_map(form, step.tokenizers1)
        case Lowercase():
            return char_map("Lowercase", step.tokenizers1)
        case RuleSet(charsmap, by_grapheme, kept, prefix):
            return charsmap_table(charsmap, by_grapheme, kept, prefix)
    return translation(step)


def _added_tokens(
    tokens: tuple[AddedToken, ...], disallowed_block: bool, longest_first: bool = False
) -> tables.AddedTokens:
    rows = [
        (token.content, token.id, token.special, token.lstrip, token.rstrip, token.single_word)
        for token in tokens
    ]
    starts = starts_of(token.content.encode() for token in tokens)
    return tables.AddedTokens(rows, starts, disallowed_block, longest_first)


def _traits(rewrites: Sequence[Rewrite], parts_spaces: bool, ascii_spaces: bool) -> tables.CodeTable:
    """Tables whether each character is a space, a word's, and untouched by the rewrites.

    `parts_spaces` says that a cut may have a plain space on its left, which Strip or Trim could take.
    """
    spaces = sets.codes(unicode.ranges("White_Space"))
    traits = in_or_out(unicode.ranges("rust_word")).spread(
        np.array([_UNTOUCHED, _UNTOUCHED | _WORD], np.uint8)
    )
    traits[[code for code in spaces if code < 0x80 or not ascii_spaces]] |= _SPACE
    touched: Flags | list[int]
    for step in rewrites:
        match step:
            case Lead():
                continue
            case Strip():
                touched = [code for code in spaces if parts_spaces or code != ord(" ")]
            case Trim(character):
                touched = [ord(character)] if parts_spaces or character != " " else []
            case Replace(pattern):
                tree = parse(pattern)
                touched = flags_of(ANY.ranges if may_be_empty(tree) else sets.union(*_sets_read(tree)))
            case _:
                touched = _by_character(step)[1]
        traits[touched] &= _SPACE | _WORD
    return code_table(traits)


def _sets_read(node: Node) -> Iterator[unicode.Ranges]:
    """Yields the characters that a match can pass over. A look at one neighbour passes over none."""
    if isinstance(node, Chars):
        yield node.ranges
    elif not (isinstance(node, Look) and isinstance(node.item, Chars)):
        for child in children(node):
            yield from _sets_read(child)
