"""SentencePiece's rules for what may be a token, at its default settings with runs of spaces allowed."""

from functools import cache

from bytemill.spec import Metaspace, Pattern, Replace, Split, Splitter
from bytemill.training.bpe.scripts import INHERITED, sentencepiece_scripts
from bytemill.training.bpe.token_rules import TokenRule, at_most, token_rule
from bytemill.training.tallies.alphabet import Alphabet

MARK = "▁"
MARKING = Replace(Pattern(" ", "literal"), MARK)
LONGEST = 16  # characters in a token

# A character's class is the number of its script, or one of these.
_SPACE, _DIGIT = 254, 255
# The states that are no script's. _ANY_SCRIPT comes after nothing but a space and combining marks.
_START, _ONE_SPACE, _SPACES, _ANY_SCRIPT = range(-4, 0)


def words() -> tuple[Splitter, ...]:
    """Returns steps that part a text only where no token can cross, which makes its tally much smaller.

    That is before a run of spaces, and between Common and any other script.
    """
    space, common = f"[ {MARK}]", rf"[^\P{{Common}} {MARK}ー]"
    unsure, scripted = r"[\p{Inherited}\p{Cn}\p{Co}ー]", r"[^\p{Common}\p{Inherited}\p{Cn}\p{Co}]"
    run = f"(?:{common}+|{scripted}+)"
    source = f"{space}*{unsure}*{run}(?:{unsure}+{run})*{unsure}*|{space}*{unsure}+|{space}+"
    return Split(Pattern(source, "tokenizers")), Metaspace(MARK, "never", split=False)


@cache
def rules(single_digits: bool) -> tuple[TokenRule, ...]:
    """Returns rules for a token of one script, which has a space only at its start, or only spaces."""
    classes = sentencepiece_scripts()
    classes[ord(MARK)] = _SPACE
    if single_digits:
        classes[ord("0") : ord("9") + 1] = classes[ord("０") : ord("９") + 1] = _DIGIT
    return token_rule(classes, _START, _step, by_character=True), at_most(LONGEST, by_character=True)


def _step(state: int, kind: int) -> int | None:
    if kind == _SPACE:
        return {_START: _ONE_SPACE, _ONE_SPACE: _SPACES, _SPACES: _SPACES}.get(state)
    if kind == _DIGIT or state == _SPACES:
        return None
    if kind == INHERITED:
        return state if state >= 0 else _ANY_SCRIPT
    return kind if state < 0 or state == kind else None


def may_be_a_token(key: int) -> bool:
    """sentencepiece leaves these two to its byte tokens."""
    return key not in (Alphabet.key_of("\0"), Alphabet.key_of("\t"))
