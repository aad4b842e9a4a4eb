"""The pinned data against tokenizers and tiktoken, over every code point."""

import random

import pytest
import tiktoken
from tokenizers import AddedToken, Tokenizer, models, normalizers, pre_tokenizers

import bytemill
from bytemill import unicode
from bytemill.patterns import parse, sets
from bytemill.patterns.classes import ASCII_CLASSES
from bytemill.runtime.compiling import normalize
from bytemill.spec import Lowercase, Pattern, UnicodeForm
from scripts.data.make_unicode_data import EVERY, pieces, tiktoken_matches, tokenizers_matches
from tests.reference.normal_forms import normal_form

COMMON = [r"\p{L}", r"\p{N}", r"\s", r"\w"]
NAMES = [name for name in unicode._classes() if unicode.kind(name) != "library"]
LIBRARIES = {"tiktoken": lambda source: tiktoken_matches(source + "+"), "tokenizers": tokenizers_matches}


def members(ranges):
    """The characters of a set, which in EVERY come 2,048 places early after the surrogates."""
    below = sets.intersection(ranges, ((0, 0xD7FF),))
    above = [
        (first - 0x800, last - 0x800) for first, last in sets.intersection(ranges, ((0xE000, sets.LAST),))
    ]
    return "".join(EVERY[first : last + 1] for first, last in [*below, *above])


def wrong_classes(sources, dialect):
    return [
        source
        for source in sources
        if members(parse(Pattern(source, dialect)).ranges) != LIBRARIES[dialect](source)
    ]


@pytest.mark.parametrize("dialect", LIBRARIES)
def test_common_classes(dialect):
    assert wrong_classes(COMMON, dialect) == []


@pytest.mark.slow
@pytest.mark.parametrize("dialect", LIBRARIES)
@pytest.mark.parametrize("part", range(3))
def test_every_class(dialect, part):
    one_name_each = {unicode.ranges(name): name for name in NAMES}.values()
    names = [*one_name_each, "alpha", "cntrl", "digit", "lower", "punct", "space", "upper", "word"]
    if dialect == "tokenizers":
        names += ["alnum", "blank", "graph", "print", "xdigit"]
    sources = [rf"\p{{{name}}}" for name in names] + [f"[[:{name}:]]" for name in ASCII_CLASSES]
    assert (
        wrong_classes([*sources, r"[\w]", r"\d", r"\h", r"\W", r"[\W]", r"[\p{word}]", "."][part::3], dialect)
        == []
    )


def test_versions():
    assert (
        sets.contains(unicode.ranges("Lo"), 0x2EBF0) and unicode.kind("Garay") == "script"
    )  # new in 15.1, 16.0
    assert sets.contains(unicode.ranges("Cn"), 0x323B0)  # new in 17.0
    assert 0x1DFB in unicode.combining_classes() and 0x1DF9 not in unicode.combining_classes()  # 9.0, 10.0
    assert len(members(unicode.ranges("White_Space"))) == 25


@pytest.mark.parametrize(
    ("name", "pre_tokenizer"),
    [
        ("hf_punctuation", pre_tokenizers.Punctuation("removed")),
        ("White_Space", pre_tokenizers.WhitespaceSplit()),
    ],
)
def test_sets_that_pre_tokenizers_remove(name, pre_tokenizer):
    kept = "".join(pieces(pre_tokenizer))
    assert kept == members(sets.complement(unicode.ranges(name)))


@pytest.mark.parametrize(
    ("name", "pre_tokenizer", "dropped"),
    [
        ("rust_numeric", pre_tokenizers.Digits(), ()),
        ("rust_word", pre_tokenizers.Whitespace(), unicode.ranges("White_Space")),
    ],
)
def test_sets_that_pre_tokenizers_keep_together(name, pre_tokenizer, dropped):
    inside, outside = (
        members(unicode.ranges(name)),
        members(sets.complement(sets.union(unicode.ranges(name), dropped))),
    )
    assert pieces(pre_tokenizer, inside + outside) == [inside, outside]


@pytest.mark.slow
def test_the_word_characters_of_single_word():
    tokenizer = Tokenizer(models.BPE({"?": 0}, []))
    tokenizer.add_tokens([AddedToken("<>", single_word=True)])
    word = unicode.ranges("rust_word")
    assert 1 not in tokenizer.encode(" <>".join(["", *members(word)])).ids
    others = members(sets.complement(word))
    assert tokenizer.encode(" <>".join(["", *others])).ids.count(1) == len(others)


def test_lowercase():
    assert (
        EVERY.translate({code: "".join(map(chr, lower)) for code, lower in unicode.lowercase().items()})
        == normalize((Lowercase(),), EVERY)
        == normalizers.Lowercase().normalize_str(EVERY)
    )


@pytest.mark.parametrize("form", ["NFC", "NFD", "NFKC", "NFKD"])
def test_normal_forms(form):
    """Every character alone, every mark between two others, every pair that composes, and random runs."""
    marks = list(map(chr, unicode.combining_classes()))
    pairs = [chr(first) + chr(second) for first, second in unicode.compositions()]
    rng = random.Random(0)
    pool = marks + pairs + [*"\u1100\u1161\u11a8\uac00\uac01\u1df9"] * 40
    texts = (
        [f"a\u0345{mark}\u0334" for mark in members(unicode.ranges("M"))]
        + pairs
        + rng.choices(pool, k=20_000)
    )
    reference = getattr(normalizers, form)()
    text = "".join(texts) + members(unicode.ranges("Assigned"))[:-137_000]  # all but private use
    assert normal_form(form, text) == normalize((UnicodeForm(form),), text) == reference.normalize_str(text)
    rest = members(sets.union(unicode.ranges("Cn"), unicode.ranges("Co")))
    assert reference.normalize_str(rest) == normalize((UnicodeForm(form),), rest) == rest


@pytest.mark.parametrize("dialect", LIBRARIES)
def test_letters_of_other_cases(dialect):
    """Each bit of a group's number gives one class, so two groups that a library joined would show."""
    groups = sorted(set(unicode.case_groups().values()))
    cased = members(unicode.ranges("Cased"))
    for bit in range(len(groups).bit_length()):
        chosen = [group for number, group in enumerate(groups) if number >> bit & 1]
        source = "(?i:[^" + "".join(chr(group[bit % len(group)]) for group in chosen) + "])"
        others = set(cased) - {chr(code) for group in chosen for code in group}
        found = (
            tiktoken_matches(source, cased) if dialect == "tiktoken" else tokenizers_matches(source, cased)
        )
        assert set(found) == others


@pytest.mark.parametrize("name", ["p50k_base", pytest.param("o200k_base", marks=pytest.mark.slow)])
def test_every_code_point_through_the_engine(name):
    """What a character is to the pattern decides whether the apostrophe and the s stay together."""
    text = "'s".join(EVERY)
    same = bytemill.load(name).encode_list(text) == tiktoken.get_encoding(name).encode_ordinary(text)
    assert same
