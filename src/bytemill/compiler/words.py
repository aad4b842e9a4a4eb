"""Cuts between words that hold before the text is normalized, so that only new words have to be.

docs/architecture.md has the argument.
"""

import string
from collections.abc import Iterable, Sequence

import numpy as np
from msgspec import structs

from bytemill import unicode
from bytemill.compiler.charsmaps import read_keys
from bytemill.compiler.codes import Flags
from bytemill.compiler.cover import PAST_END
from bytemill.compiler.plan import Lead, Plan, Rewrite, RuleSet
from bytemill.compiler.translations import blanks_line_ends
from bytemill.patterns import sets
from bytemill.spec import (
    BertNormalizer,
    Lowercase,
    Nmt,
    Pattern,
    Replace,
    Split,
    Strip,
    StripAccents,
    UnicodeForm,
)

_SEPARATORS = " \t\n\r"
_DROP_SPACES = Split(Pattern(r"\s+", "tokenizers"), "removed")
_RUNS_OF_SPACES = (Pattern(" {2,}", "tokenizers"), Pattern(" +", "tokenizers"))

_ANY = frozenset(range(256))
_STARTS = frozenset([*range(0x80), *range(0xC2, 0xF5)])  # of characters
_PRINTABLE = frozenset(range(0x21, 0x7F))
_PUNCTUATION = frozenset(string.punctuation.encode())

# The byte before a cut and the two after it.
_Rule = tuple[Iterable[int], Iterable[int], Iterable[int]]


def cut_between_words(plan: Plan) -> Plan:
    """Gives `plan` such cuts if it can have them, and moves the last of its normalizers among the steps."""
    parting = _parting_characters(plan.steps)
    if not parting or any(isinstance(step, Lead) and step.only_at_start for step in plan.steps):
        return plan
    count = len(plan.normalizers)
    # Added tokens that are sought in normalized text keep all the normalizers before them.
    for first in [count] if plan.normal_tokens else range(count + 1):
        early, late = plan.normalizers[:first], plan.normalizers[first:]
        separators = {byte for byte in _SEPARATORS.encode() if _starts(chr(byte), late) <= parting}
        if ord(" ") in separators:
            break

    # A step that treats a run of spaces as a whole must not find it parted.
    whole_runs = any(isinstance(step, Strip) for step in early) or bool(late and _squeezes(late[0]))
    solid = _ANY - separators - {ord("\r")}
    rules: list[_Rule] = [(solid, separators, _ANY)]
    if not whole_runs:
        rules.append((separators - {ord("\r")}, separators, _ANY - separators))
    steps = plan.steps
    match steps:
        case [first_step, Replace(Pattern(" ", "literal")), *rest] if first_step == _DROP_SPACES:
            steps = (first_step, *rest)  # No space is left to replace.
    if steps[:2] == (_DROP_SPACES, _isolate_punctuation()):
        steps = (_words_and_punctuation(), *steps[2:])
        match late:
            case [] | [BertNormalizer()]:
                rules.append((solid - _PUNCTUATION, _PUNCTUATION, _ANY))
                rules.append((_PUNCTUATION, _STARTS - _PUNCTUATION, _ANY))
        match late:
            case [BertNormalizer(handle_chinese_chars=True)]:  # These start U+4E00 to U+9FFF.
                rules += [(solid, range(0xE5, 0xEA), _ANY), (solid, [0xE4], range(0xB8, 0xC0))]
    return structs.replace(plan, normalizers=early, steps=(*late, *steps), cuts=_tables(rules))


def word_mark(plan: Plan) -> str:
    """Returns the mark that starts every piece, if the words of a plan with cuts can be cut further.

    Printable ASCII must reach the model as it is, and a segment that starts with it must go on with a word.
    """
    match plan.steps[-2:]:
        case [Lead(mark, True, False), split] if split == Split(Pattern(mark, "literal"), "merged_with_next"):
            spacing = (_DROP_SPACES, Replace(Pattern(" ", "literal"), mark))
        case _:
            return ""
    if not plan.cuts or mark.isascii():
        return ""
    match [step for step in plan.steps[:-2] if step not in spacing and not _squeezes(step)]:
        case [] | [UnicodeForm()]:
            return mark
        case [RuleSet(charsmap, by_grapheme=True)]:
            keys = read_keys(charsmap)
            changed = keys.later().union(code for code in _PRINTABLE if keys.replacement_of(code) is not None)
            return mark if changed.isdisjoint(_PRINTABLE) else ""
    return ""


def cut_inside_words(plan: Plan, joins: Flags) -> Plan:
    """Gives a plan with a `word_mark` finer cuts, between printable ASCII that no token `joins`.

    More ASCII or the end must follow, since an accent would change the character before it.
    """
    printable = sorted(_PRINTABLE)
    rules: list[_Rule] = []
    ascii_or_end = [*range(0x80), PAST_END]
    for kind in (list(string.ascii_letters.encode()), list(string.digits.encode()), printable):
        rules.append((kind, [y for y in printable if not joins[kind, y].any()], ascii_or_end))
        rules.append(([x for x in printable if not joins[x, kind].any()], kind, ascii_or_end))
    finer = np.frombuffer(plan.cuts, np.uint8) | np.frombuffer(_tables(rules), np.uint8) << 2  # after its two
    return structs.replace(plan, finer_cuts=finer.tobytes())


def _isolate_punctuation() -> Split:
    return Split(Pattern(f"[{unicode.members('hf_punctuation')}]", "tokenizers"))


def _words_and_punctuation() -> Split:
    """Returns the two splits of BertPreTokenizer as one."""
    marks = unicode.members("hf_punctuation")
    return Split(Pattern(rf"[{marks}]|[^\s{marks}]+", "tokenizers"), "removed", invert=True)


def _parting_characters(steps: Sequence[Rewrite | Split]) -> set[str]:
    """Returns the characters before which the steps part a text, and treat both sides as if alone."""
    if steps and steps[0] == _DROP_SPACES:
        return set(_SEPARATORS)
    match steps:
        case [Replace(Pattern(" ", "literal"), mark), *rest] if len(mark) == 1:  # Metaspace
            split = Split(Pattern(mark, "literal"), "merged_with_next")
            if rest[:1] == [split] or rest[:2] == [Lead(mark, unless_present=True), split]:
                return {" ", mark}
    return set()


def _squeezes(step: Rewrite | Split) -> bool:
    return isinstance(step, Replace) and step.pattern in _RUNS_OF_SPACES and len(step.content) == 1


def _starts(separator: str, normalizers: Sequence[Rewrite]) -> set[str | None]:
    """Returns what a text that starts with `separator` may start with once it is normalized.

    That includes None unless a text can be cut before the separator, and each side normalized by itself.
    """
    starts: set[str | None] = {separator}
    for index, step in enumerate(normalizers):
        if index == 0 and isinstance(step, Replace) and _squeezes(step):
            starts |= {step.content} if separator == " " else set()
        else:
            starts = {_start(start, step, index == 0) if start else None for start in starts}
    return starts


def _start(separator: str, step: Rewrite, is_first: bool) -> str | None:
    if separator not in _SEPARATORS:
        return None
    match step:
        case UnicodeForm() | Lowercase():
            return separator
        case BertNormalizer() | Nmt() | StripAccents():
            return " " if blanks_line_ends(step) else separator
        case Replace(Pattern(source, "literal")) if source and separator not in source:
            return separator
        # These must see the very text that is cut. There, no cut parts a carriage return from its line feed,
        # with which it is one grapheme, and the kernels can tell whether the first character is deleted.
        case RuleSet(charsmap, by_grapheme=True) if is_first:
            keys, code = read_keys(charsmap), ord(separator)
            if code in keys.later():
                return None
            if separator != " ":
                replacement = keys.replacement_of(code)
                return separator if replacement is None else " " if replacement == " " else None
            # A space is inside a grapheme after a character such as U+0600. No key may start with either.
            before = sets.codes(unicode.ranges("cluster_prepend"))
            return " " if keys.first.keys().isdisjoint([code, *before]) else None
    return None


def _tables(rules: Sequence[_Rule]) -> bytes:
    tables = np.zeros((3, 256), np.uint8)
    for number, rule in enumerate(rules):
        for place, members in enumerate(rule):
            tables[place, list(members)] |= 1 << number
    return tables.tobytes()
