"""Bad patterns, patterns past a limit, and searches that would never end."""

import signal

import pytest

from bytemill.compiler import backtracker
from bytemill.compiler.backtracker import backtracking_matcher
from bytemill.errors import Error, UnsupportedError
from bytemill.patterns import parse
from bytemill.spec import Pattern
from tests.patterns.libraries import RefusedError, library_matches, our_matches

ENDLESS = Pattern(r"(a)(?:a|aa)+\1$", "tiktoken")


@pytest.mark.parametrize("dialect", ["tiktoken", "tokenizers"])
@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("(a", "never closed"),
        ("a)", "closes no group"),
        ("[a", "never closed"),
        ("[]", "never closed"),
        ("a|*", "nothing to repeat"),
        ("[z-a]", "backwards"),
        (r"[a-\d]", "single character"),
        ("a\\", "ends too soon"),
        (r"\p{Klingon}", "Klingon"),
        (r"\p{L", "followed by a name"),
        (r"(?z)", 'flag "z"'),
        (r"(?=a)*", "repeating an anchor"),
        (r"\2(a)", "not closed before"),
    ],
)
def test_what_the_library_rejects(source, reason, dialect):
    with pytest.raises(RefusedError):
        library_matches(Pattern(source, dialect), ["a"])
    with pytest.raises(Error, match=rf"at position \d+: .*{reason}"):
        parse(Pattern(source, dialect))


@pytest.mark.parametrize(
    ("source", "dialect", "text", "surprise"),
    [
        (r"\d+\.?\d+", "tiktoken", "1", ["1"]),
        (r"(?:a+(?:ba+)?)+", "tiktoken", "ababa", ["ababa"]),
        (r"a+?b|a+?b?", "tiktoken", "aab", ["a", "ab"]),
        (r"(a+)?b\1", "tiktoken", "b", ["b"]),
        (r"(?:ab){1}?", "tokenizers", "a", ["a"]),
        (r"(?:a*(?:bba+)?+){2,}b", "tokenizers", "abbabba", ["b", "b"]),
        (r"\pL", "tokenizers", "apL", ["pL"]),
        (r"\b.*b", "tokenizers", " b", []),
        (r"(?=a)(?m:.*)b", "tokenizers", " ab", []),
        (r"(?<=\b\s?)a", "tokenizers", "a", []),
        (r"(?<=\b\s?)a", "tiktoken", " a", []),
    ],
)
def test_what_the_library_misreads(source, dialect, text, surprise):
    [found] = library_matches(Pattern(source, dialect), [text])
    assert (found if dialect == "tiktoken" else found[0]) == surprise
    with pytest.raises(UnsupportedError):
        parse(Pattern(source, dialect))


@pytest.mark.parametrize("source", [r"\b[^\n]*b", r"\b.*", r"^.*b", r"\b.*b|a", r"(?<=\ba+)b", r"(?<=a?\b) "])
def test_shapes_near_those_are_read_as_the_library_reads_them(source):
    pattern, texts = Pattern(source, "tokenizers"), [" b", "ab ab", "a\n aab b"]
    assert our_matches(pattern, texts) == library_matches(pattern, texts)


@pytest.mark.parametrize(
    ("fits", "too_much", "reason"),
    [
        ("(" * 40 + "a" + ")" * 40, "(" * 41 + "a" + ")" * 41, "nesting deeper than 40"),
        ("[" * 40 + "a" + "]" * 40, "[" * 10_000, "nesting deeper than 40"),
        ("a" + "{2}" * 5, "a" + "{1,2}" * 41, "nesting deeper than 40"),
        ("x" + "(?:a|b(?:" * 20 + "c" + ")?)?" * 20, "(?i)" * 4_000, "nesting deeper than 40"),
        ("a" * 20_000, "a" * 20_001, "more than 20,000 characters"),
        ("(?:a{300}){300}", "(?:a{400}){400}", "more than 100,000 parts"),
        ("(" * 9 + "a" + ")+" * 9, "(" * 20 + "a" + ")+" * 20, "more than 100,000 parts"),
        ("a{99999}", "a{" + "9" * 5_000 + "}", "count above 100,000"),
    ],
    ids=["groups", "classes", "repeats", "flags", "length", "size", "loops", "count"],
)
def test_limits(fits, too_much, reason):
    assert backtracking_matcher(Pattern(fits, "tokenizers"))(b"?").shape == (0, 2)
    with pytest.raises(UnsupportedError, match=reason) as caught:
        parse(Pattern(too_much, "tokenizers"))
    assert len(str(caught.value)) < 250


def test_a_message_holds_no_control_characters():
    with pytest.raises(Error, match=r'"\\x1b\\ud800".*lone surrogate'):
        parse(Pattern("\x1b\ud800", "tiktoken"))


def test_endless_backtracking_is_an_error(monkeypatch):
    monkeypatch.setattr(backtracker, "MOST_STEPS", 1_000_000)
    with pytest.raises(Error, match="backtracks too much on a text of 101 bytes"):
        backtracking_matcher.__wrapped__(ENDLESS)(b"a" * 100 + b"b")


def test_a_search_that_advances_has_no_limit(monkeypatch):
    monkeypatch.setattr(backtracker, "MOST_STEPS", 0)
    spans = backtracking_matcher.__wrapped__(Pattern("(?<=é)a", "tiktoken"))("éa".encode() * 300_000)
    assert spans.tolist() == [[end - 1, end] for end in range(3, 900_001, 3)]


@pytest.mark.parametrize("loops", ["(?:a|aa)+", "(?:a*)*", "a*a*a*a*a*a*a*a*", "(?:a+?a?){1,20}"])
def test_no_way_is_tried_again_and_again(loops):
    matcher = backtracking_matcher(Pattern(rf"(?<!x){loops}c|b", "tokenizers"))
    assert matcher(b"a" * 100 + b"b" + b"a" * 100 + b"c").tolist() == [[100, 101], [101, 202]]


def test_an_interrupt_ends_a_search():
    matcher = backtracking_matcher(ENDLESS)
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.05)
            matcher(b"a" * 100 + b"b")
    finally:
        signal.signal(signal.SIGALRM, previous)
