"""Unicode data as the references have it: classes of version 16.0, normalization of version 9.0.

scripts/data/make_unicode_data.py writes the files beside this one. A row of classes.json is a kind, names and
ranges, and one of scripts.json is ranges. A row of any other is numbers: a character, then what
the file says about it.

tokenizers 1.0 has newer data. The functions that take `tokenizers1` add it, from tokenizers1.json.
"""

from functools import cache
from pathlib import Path

from msgspec import Raw, json

Ranges = tuple[tuple[int, int], ...]


def loose(name: str) -> str:
    """A name without what Unicode lets vary: letter case, spaces, hyphens and underscores."""
    return name.lower().replace(" ", "").replace("_", "").replace("-", "")


def kind(name: str) -> str | None:
    """Whether a name is a "category", a "script", a "property" or a set of one "library"."""
    entry = _classes().get(loose(name))
    return entry[0] if entry else None


def script_aliases() -> list[list[str]]:
    """The names of each script, as `loose` gives them."""
    rows = json.decode(_read("classes"), type=list[tuple[str, list[str], Raw]])
    return [names for kind, names, _ in rows if kind == "script"]


@cache
def ranges(name: str) -> Ranges:
    """The characters of a general category, script or binary property, or of a library's own set.

    tokenizers uses "rust_word" for single_word and Whitespace, "rust_numeric" for Digits and
    "hf_punctuation" for Punctuation. "onig_alpha" and the like are Oniguruma's POSIX classes.
    BertNormalizer uses "bert_control", "bert_ideograph" and "bert_accent", StripAccents "rust_mark", and
    Precompiled "cluster_extend" and the like.
    """
    return json.decode(_classes()[loose(name)][1], type=Ranges)


def members(name: str) -> str:
    """The same characters, as they are written between a pattern's square brackets."""
    return "".join(rf"\x{{{first:X}}}-\x{{{last:X}}}" for first, last in ranges(name))


def members_in_tokenizers1(name: str) -> str:
    """As `members`, for 1.0's "numeric" and "punctuation"."""
    return "".join(rf"\x{{{first:X}}}-\x{{{last:X}}}" for first, last in _of_tokenizers1()[name])


def tokenizers_scripts() -> list[Ranges]:
    """The characters of each script as tokenizers' UnicodeScripts has them, from a table of its own."""
    return json.decode(_read("scripts"), type=list[Ranges])


def combining_classes(tokenizers1: bool = False) -> dict[int, int]:
    """The canonical combining classes that are not zero."""
    return {row[0]: row[1] for row in _rows("combining", tokenizers1)}


def decompositions(compatibility: bool, tokenizers1: bool = False) -> dict[int, tuple[int, ...]]:
    """Full decompositions, without those of Hangul syllables, which are computed."""
    return {row[0]: row[1:] for row in _rows("compatibility" if compatibility else "canonical", tokenizers1)}


def compositions(tokenizers1: bool = False) -> dict[tuple[int, int], int]:
    """The pairs that NFC and NFKC join, without Hangul."""
    return {(first, second): whole for whole, first, second in _rows("compositions", tokenizers1)}


def lowercase(tokenizers1: bool = False) -> dict[int, tuple[int, ...]]:
    """What tokenizers' Lowercase makes of each character that it changes. It ignores context."""
    return {row[0]: row[1:] for row in _rows("lowercase", tokenizers1)}


@cache
def case_groups() -> dict[int, tuple[int, ...]]:
    """For each character with another case, all that match it when case is ignored, itself included."""
    return {code: group for group in _rows("cases") for code in group}


@cache
def long_folds() -> dict[int, tuple[int, ...]]:
    """The characters whose case folding is several characters, as that of U+00DF is "ss"."""
    return {row[0]: row[1:] for row in _rows("folds")}


def _read(name: str) -> bytes:
    return Path(__file__).with_name(f"{name}.json").read_bytes()


def _rows(name: str, tokenizers1: bool = False) -> list[tuple[int, ...]]:
    rows = json.decode(_read(name), type=list[tuple[int, ...]])
    return rows + _of_tokenizers1()[name] if tokenizers1 else rows


@cache
def _of_tokenizers1() -> dict[str, list[tuple[int, ...]]]:
    return json.decode(_read("tokenizers1"), type=dict[str, list[tuple[int, ...]]])


@cache
def _classes() -> dict[str, tuple[str, Raw]]:
    rows = json.decode(_read("classes"), type=list[tuple[str, list[str], Raw]])
    return {name: (kind, undecoded) for kind, names, undecoded in rows for name in names}
