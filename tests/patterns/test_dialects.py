"""Both dialects against their libraries."""

import json

import pytest
import rustbpe

from bytemill.errors import Error, UnsupportedError
from bytemill.patterns import NAMED, parse, resolve, translate
from bytemill.spec import Pattern
from tests.patterns.libraries import RefusedError, library_matches, our_matches
from tests.properties.random_patterns import SYNTAX_TEXT, any_regex, looping_regex
from tests.properties.search import seeds

DIALECTS = ["tiktoken", "tokenizers"]
# A regex, a text, and its matches in tiktoken and in tokenizers.
DIFFERENCES = [
    (r"\p{N}{1,3}+", "1234567", ["123", "456", "7"], ["1234567"]),
    (r"^a|b$", "ab\nab", ["a", "b"], ["a", "b", "a", "b"]),
    (r"\w+", "a\u200db²", ["a\u200db"], ["a", "b²"]),
    (r"[\w]+", "a\u200db²", ["a\u200db"], ["a", "b"]),
    (r"[[:alpha:]]+", "aé", ["a"], ["aé"]),
    (r"(?i:ss)", "ß Sſ", ["Sſ"], ["ß", "Sſ"]),
    (r"(?i:ß)", "ẞ sS", ["ẞ"], ["ẞ", "sS"]),
    (r"(?i:[ﬃﬀ])", "ffi", [], ["ff"]),
    (r"(?i)\p{Lu}", "aA", ["a", "A"], ["A"]),
    (r"(?i)[a-z&&[^A]]", "ab", ["b"], ["a", "b"]),
    (r"a(?i)b|c", "C aC", ["C", "C"], ["aC"]),
    (r"((?i)a)b", "AB Ab", ["AB", "Ab"], ["Ab"]),
    (r"(?m)a.", "a\n", [], ["a\n"]),
    (r"a{2}?b", "b aab", ["aab"], ["b", "aab"]),
    (r"a\Z", "a\n\n", ["a"], []),
    (r"[a-c--b]", "ab", ["a"], ["a", "b"]),
    (r"\<a", "<a", ["a"], ["<a"]),
]
SHARED = [
    (r"\s+", "\x1c\x85\u180e\u3000", ["\x85", "\u3000"]),
    (r"(?i:'s)", "'ſ 'S", ["'ſ", "'S"]),
    (r"[\p{Han}]+|[\p{Lo}\p{Ll}&&[^\p{Han}]]+", "aあ中文b", ["aあ", "中文", "b"]),
    (r"\p{L}+", "a\U000323b0\U0002ebf0", ["a", "\U0002ebf0"]),
    (r"(?<=a)b|\bc", "ab b cc", ["b", "c"]),
    (r"(\p{L})\1+", "aabé中中中", ["aa", "中中中"]),
    (r"\d{1,3}(?=(?:\d{3})*\b)", "1234567", ["1", "234", "567"]),
    (r"(?:a*b?)+c", "aabbac", ["aabbac"]),
    ("(?x) a + # many\n [ b]", "aa ", ["aa "]),
]


def check(source, text, dialect, matches):
    pattern = Pattern(source, dialect)
    assert our_matches(pattern, [text], "tiktoken") == [matches]
    assert our_matches(pattern, [text]) == library_matches(pattern, [text])
    for target in DIALECTS:
        assert library_matches(translate(pattern, target), [text]) == our_matches(pattern, [text], target)


@pytest.mark.parametrize(("source", "text", "in_tiktoken", "in_tokenizers"), DIFFERENCES)
def test_differences(source, text, in_tiktoken, in_tokenizers):
    check(source, text, "tiktoken", in_tiktoken)
    check(source, text, "tokenizers", in_tokenizers)


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize(("source", "text", "matches"), SHARED)
def test_what_they_share(source, text, matches, dialect):
    check(source, text, dialect, matches)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_literal_is_escaped(dialect):
    literal = "\\.^$|?*+()[]{}-&~# \né"
    pattern = Pattern(literal, "literal")
    assert our_matches(pattern, [f"a{literal}b"], "tiktoken") == [[literal]]
    assert library_matches(translate(pattern, dialect), [literal]) == our_matches(pattern, [literal], dialect)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_empty_matches(dialect):
    pattern = Pattern("a*|b", dialect)
    assert our_matches(pattern, ["baaé"], "tiktoken") == [["", "aa", ""]]
    assert our_matches(pattern, ["baaé"]) == library_matches(pattern, ["baaé"])


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize(
    ("make", "alphabets"), [(any_regex, [SYNTAX_TEXT, "ab \n", "asSßtfi"]), (looping_regex, ["ab", "aabc "])]
)
def test_random_regexes_and_their_translations(dialect, make, alphabets):
    compared = tried = 0
    for seed, rng in seeds(50):
        pattern = Pattern(make(rng, depth=rng.choice([1, 2])), dialect)
        texts = ["".join(rng.choices(rng.choice(alphabets), k=rng.randint(1, 10))) for _ in range(12)]
        tried += 1
        for target in sorted(DIALECTS, key=lambda target: target != dialect):
            try:
                translated = translate(pattern, target)
                expected = library_matches(translated, texts)
            except (Error, RefusedError):
                break
            assert our_matches(pattern, texts, target) == expected, (seed, pattern, translated, texts)
            compared += 1
    assert compared > 1.35 * tried


def test_a_translation_changes_only_what_it_must(vocabularies):
    patterns = json.loads((vocabularies / "patterns.json").read_text())
    cl100k = patterns["cl100k_base"]
    expected = cl100k.replace(r"\p{N}{1,3}+", r"(?>\p{N}{1,3})").replace("$", r"\z")
    assert translate(Pattern(cl100k, "tiktoken"), "tokenizers").source == expected
    assert translate(Pattern(r"\p{N}{1,3}+|$", "tokenizers"), "tiktoken").source == r"(?:\p{N}{1,3})+|(?m:$)"
    for pattern in NAMED.values():
        assert translate(pattern, "tokenizers") == Pattern(pattern.source, "tokenizers")


def test_a_translation_that_the_other_library_would_misread_is_refused():
    with pytest.raises(UnsupportedError, match="cannot be written for tiktoken"):
        translate(Pattern(r"\d+\.?\d+", "tokenizers"), "tiktoken")


def test_named_patterns(vocabularies):
    patterns = json.loads((vocabularies / "patterns.json").read_text())
    for name, published in {"o200k": "o200k_base", "llama3": "llama3", "qwen2": "qwen"}.items():
        assert resolve(name) == Pattern(patterns[published], "tiktoken")
    trainer = rustbpe.Tokenizer()
    trainer.train_from_iterator(iter(["ab"]), 256)
    assert resolve("gpt4").source == trainer.get_pattern()
    assert resolve("nanochat").source == trainer.get_pattern().replace("{1,3}", "{1,2}")
    assert parse(resolve(r"\S+")) == parse(Pattern(r"[^\s]+", "tiktoken"))
    with pytest.raises(Error, match="no pattern is named 'gpt-4'.*gpt4"):
        resolve("gpt-4")
